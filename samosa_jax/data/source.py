"""What a data source hands to the cache."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

Example = tuple[np.ndarray, int]  # uint8 [side, side, 3], and a position in the classes


@dataclasses.dataclass(frozen=True)
class Rows:
    """A split whose examples are decoded as they are asked for."""

    count: int
    examples: Iterable[Example]


@dataclasses.dataclass(frozen=True)
class Contents:
    classes: Sequence[str]
    side: int
    train: Rows
    test: Rows


@dataclasses.dataclass(frozen=True)
class Source:
    """A data set that has been found but not read. Every load makes one, so keep that cheap."""

    location: Path
    files: Sequence[str | Path]  # a change to any of these makes the cached copy stale
    read: Callable[[int | None], Contents]  # takes the side, or None for the source's own
