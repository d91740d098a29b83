"""The 1,797 handwritten digits of 8 x 8 pixels that come with scikit-learn."""

from pathlib import Path

import numpy as np

from samosa_jax.data.images import fit_pixels
from samosa_jax.data.parallel import decode_all
from samosa_jax.data.source import Contents, Rows, Source


def find(directory: Path | None) -> Source:
    """The digits never change and have no folder, so there is nothing to watch."""
    return Source(location=Path("/"), files=(), read=_read)


def _read(image_size: int | None) -> Contents:
    from sklearn.datasets import load_digits

    digits = load_digits()
    grey = np.rint(digits.images * 255 / 16).astype(np.uint8)
    images, labels = np.stack([grey] * 3, axis=-1), digits.target
    side = image_size or 8

    # Every fourth image of each class: stratified, and free of any random generator.
    is_test = np.zeros(len(labels), bool)
    for digit in range(10):
        is_test[np.flatnonzero(labels == digit)[3::4]] = True

    def rows(chosen: np.ndarray) -> Rows:
        pairs = zip(images[chosen], labels[chosen], strict=True)
        return Rows(int(chosen.sum()), decode_all(fit_pixels, pairs, side))

    return Contents([str(digit) for digit in range(10)], side, rows(~is_test), rows(is_test))
