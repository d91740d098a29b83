"""The side for images that have none in common."""

import statistics
from collections.abc import Iterable

from samosa_jax.data.images import ImageFile, shorter_side

SAMPLE_SIZE = 256
LARGEST_DEFAULT_SIDE = 64


def default_side(sample: Iterable[ImageFile]) -> int:
    return min(statistics.median_low(map(shorter_side, sample)), LARGEST_DEFAULT_SIDE)
