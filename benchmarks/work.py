"""What both sides compute. It needs NumPy alone, so PyTorch may live in another environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

BATCH, CLASSES, TEST_IMAGES = 128, 100, 500
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY, RHO = 0.01, 0.9, 5e-4, 0.05
MEAN, STD = (0.5071, 0.4867, 0.4408), (0.2675, 0.2565, 0.2761)

# The networks that one step of each work trains, by SAM's radius. "three" is a round's.
STEP_WORKS = {"sgd": (None,), "sam": (RHO,), "three": (None, None, RHO)}


def make_images(count: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Noise over a colour for each class. Speed does not depend on what images show."""
    rng = np.random.default_rng(0)
    labels = np.arange(count) % CLASSES
    colours = rng.integers(0, 192, (CLASSES, 1, 1, 3), np.uint8)
    return rng.integers(0, 64, (count, side, side, 3), np.uint8) + colours[labels], labels


def write_cifar100(folder: Path, count: int) -> None:
    """`count` training images in the layout of CIFAR-100's binary archive."""
    folder.mkdir(parents=True, exist_ok=True)
    for split, size in (("train", count), ("test", TEST_IMAGES)):
        images, labels = make_images(size, 32)
        pixels, labels = images.transpose(0, 3, 1, 2).reshape(size, -1), labels.astype(np.uint8)
        np.column_stack([labels, labels, pixels]).tofile(folder / f"{split}.bin")
    (folder / "fine_label_names.txt").write_text("".join(f"c{i}\n" for i in range(CLASSES)))


def torch_names(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Flax variables, under PyTorch's names and in its order of axes."""
    names = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
    axes = {1: (0,), 2: (1, 0), 4: (3, 2, 0, 1)}

    def walk(tree: Mapping[str, Any], prefix: str) -> dict[str, np.ndarray]:
        found = {}
        for name, value in tree.items():
            if isinstance(value, Mapping):
                found |= walk(value, f"{prefix}{name}.")
            else:
                found[prefix + names.get(name, name)] = np.array(value).transpose(axes[value.ndim])
        return found

    return walk(variables["params"], "") | walk(variables["batch_stats"], "")


def changes(start: Mapping[str, np.ndarray], after: list[Mapping[str, np.ndarray]]) -> dict:
    """How training moved the last layer, and the first, whose gradient has crossed every layer."""
    return {
        layer: [float(x) for each in after for x in (each[name] - start[name]).ravel()]
        for layer, name in (("head", "head.weight"), ("stem", "stem_conv.weight"))
    }


def forward_cost(width: int, side: int) -> tuple[int, int]:
    """One image's floating-point operations in convolutions, and the activations they output."""
    layers = [(3, width, 3, side)] + [(width, width, 3, side)] * 4
    for stage in (1, 2, 3):
        wide, size = width << stage, side >> stage
        layers += [(wide // 2, wide, 3, size), (wide // 2, wide, 1, size)]
        layers += [(wide, wide, 3, size)] * 3
    operations = sum(2 * inputs * outputs * (k * size) ** 2 for inputs, outputs, k, size in layers)
    return operations, sum(outputs * size**2 for _, outputs, _, size in layers)
