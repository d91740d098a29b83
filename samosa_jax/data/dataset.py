"""A labelled image data set, decoded to bytes."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Split:
    """Images and their classes, in the order of their source."""

    images: np.ndarray  # uint8 [count, side, side, 3], usually a read-only memory map
    labels: np.ndarray  # int32 [count], positions in `Dataset.classes`


@dataclasses.dataclass(frozen=True)
class Dataset:
    classes: tuple[str, ...]
    train: Split
    test: Split
    mean: tuple[float, float, float]  # of the training images' channels, on a scale of 0 to 1
    std: tuple[float, float, float]
    digest: str  # follows the pixels, labels and class names, and nothing else
