"""One task of a convolution, block by block, so that nothing transformed leaves the cache.

The same loop is the backward pass. There the source is the output's gradient, the result is the
input's, and the transformed source also meets the input, to give the kernel's gradient.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from samosa_jax.ops.cpu.arrays import Array
from samosa_jax.ops.cpu.block import Band, Block, RowFn
from samosa_jax.ops.cpu.plan import Plan
from samosa_jax.ops.cpu.prefetch import Rows
from samosa_jax.ops.cpu.products import multiply_planes
from samosa_jax.ops.cpu.tracing import Int, loop, minimum


class Operand(NamedTuple):
    """Images that are read or written a row at a time, with the caller's arithmetic fused in."""

    transfer: RowFn
    arrays: Sequence[Array]  # that it touches


class Part(NamedTuple):
    """A task's part of the batch."""

    size: Int
    image: Callable[[Int], Int]  # from a place in the part to a place in the batch


def convolve(
    plan: Plan,
    part: Part,
    source: Operand,
    *,
    kernel: Array | None = None,
    result: Operand | None = None,
    cotangent: Operand | None = None,
    kernel_gradient: Array | None = None,
) -> None:
    """Convolves `source` with `kernel` into `result`, or adds to `kernel_gradient`, or both.

    Those two are transformed, as by `Weights`. The gradient is that of the result's inner product
    with `cotangent`.
    """
    block, (rows, columns) = Block(plan), plan.grid
    window, step, padding, tile, *_ = plan.algorithm

    def bands(first: Int, count: Int) -> Iterator[Band]:
        for i in loop(count):
            yield Band(part.image((first + i) // rows), (first + i) % rows, i * columns)

    def upcoming(first: Int) -> Iterator[Rows]:
        """This block's result, and the next one's inputs."""
        image, band, count = part.image(first // rows), first % rows, plan.bands
        for array in source.arrays:
            yield Rows(array, image, (band + count - 1) * step + window - padding, count * step)
        for operand, start in ((result, band), (cotangent, band + count)):
            for array in operand.arrays if operand else ():
                yield Rows(array, image, start * tile, count * tile)

    for first in loop(part.size * rows, plan.bands):
        count = minimum(plan.bands, part.size * rows - first)
        for band in bands(first, count):
            block.transform_source(source.transfer, band)
            if cotangent:
                block.transform_cotangent(cotangent.transfer, band)
        multiply_planes(block, count * columns, kernel, kernel_gradient, upcoming(first))
        if result:
            for band in bands(first, count):
                block.transform_result(result.transfer, band)
