"""Brings the next rows from memory while the products run, which need none."""

from collections.abc import Iterable
from typing import NamedTuple

from samosa_jax.ops.cpu.arrays import CACHE_LINE, Array
from samosa_jax.ops.cpu.tracing import Int, Variable, loop, when


class Rows(NamedTuple):
    """Of `images`, [batch, height, width, channels]. They may run on into the next image."""

    images: Array
    image: Int
    first: Int
    height: int


class Prefetcher:
    """Spreads the requests over `calls` calls, since a burst would stall."""

    def __init__(self, wanted: Iterable[Rows], calls: int) -> None:
        self._wanted = [(each.images.at(each.image, each.first), each.height) for each in wanted]
        self._calls, self._done = calls, Variable(0)

    def __call__(self) -> None:
        done = self._done.value
        for row, height in self._wanted:
            line = CACHE_LINE // row.itemsize
            together = max(1, line // row.strides[0])  # pixels in a cache line
            units = -(-height * row.shape[0] // together)
            each = -(-units // self._calls)
            with when(done * each < units):
                for unit in loop(each, unroll=4):
                    for channel in loop(row.shape[1], line, unroll=4):
                        row.prefetch((done * each + unit) * together, channel, level=2)
        self._done.value = done + 1
