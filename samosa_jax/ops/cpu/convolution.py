"""One task of a convolution, block by block, so that nothing transformed leaves the cache.

The same loop is the backward pass. There the source is the output's gradient, the result is the
input's, and the transformed source also meets the input, to give the kernel's gradient.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from samosa_jax.ops.cpu import bfloat16
from samosa_jax.ops.cpu.algorithms import WINOGRAD, nested
from samosa_jax.ops.cpu.arrays import Array, clear, round_up, scratch, vectors
from samosa_jax.ops.cpu.matmul import count_blocks, multiply, register_block
from samosa_jax.ops.cpu.plan import Plan
from samosa_jax.ops.cpu.prefetch import Prefetcher, Rows
from samosa_jax.ops.cpu.tracing import Int, lanes, lookup, loop, maximum, minimum, where

# Fills or consumes a row of pixels, [width, channels], given an image and a row of it. The caller
# fuses its own arithmetic into the convolution through these.
RowFn = Callable[[Array, Int, Int], None]


class Operand(NamedTuple):
    transfer: RowFn
    arrays: Sequence[Array]  # that it touches


class Images(NamedTuple):
    """A task's part of the batch."""

    count: Int
    number: Callable[[Int], Int]  # from a place in the part to a place in the batch


def convolve(
    plan: Plan,
    images: Images,
    source: Operand,
    *,
    kernel: Array | None = None,
    result: Operand | None = None,
    cotangent: Operand | None = None,
    kernel_gradient: Array | None = None,
) -> None:
    """Convolves `source` with `kernel` into `result`, or finds `kernel_gradient`, or both.

    Those two are transformed, as by `Weights`. The gradient is that of the result's inner product
    with `cotangent`.
    """
    block, (rows, columns), algorithm = _Block(plan), plan.grid, plan.algorithm
    for first in loop(images.count * rows, plan.bands):
        count = minimum(plan.bands, images.count * rows - first)

        def bands(first: Int = first, count: Int = count) -> Iterator[tuple[Int, Int, Int]]:
            for band in loop(count):
                yield band * columns, images.number((first + band) // rows), (first + band) % rows

        for band in bands():
            block.transform_source(source.transfer, *band)
            if cotangent:
                block.transform_cotangent(cotangent.transfer, *band)

        image, top = images.number(first // rows), first % rows
        upcoming = [
            Rows(array, image, (top + ahead) * step + skip, plan.bands * step)
            for operand, ahead, step, skip in (
                (result, 0, algorithm.tile, 0),
                (
                    source,
                    plan.bands,
                    algorithm.step,
                    algorithm.window - algorithm.step - algorithm.padding,
                ),
                (cotangent, plan.bands, algorithm.tile, 0),
            )
            for array in (operand.arrays if operand else ())
        ]
        block.multiply(count * columns, kernel, kernel_gradient, upcoming)
        if result:
            for band in bands():
                block.transform_result(result.transfer, *band)


class _Block:
    """Some bands in the transformed domain, where each array is [planes, tiles, channels]."""

    def __init__(self, plan: Plan) -> None:
        self.plan, algorithm, columns = plan, plan.algorithm, plan.grid[1]
        dtype, channels = "bfloat16" if plan.paired else "float32", plan.source[3]
        # The latest rows of the source with their borders, and last a row of zeros.
        self.ring = 1 << (algorithm.window - 1).bit_length()
        width = max(
            (columns - 1) * algorithm.step + algorithm.window, algorithm.padding + plan.source[2]
        )
        length = _spaced(width * channels + lanes())
        self.rows = scratch(
            self.ring + 1, length, dtype="float32" if algorithm is WINOGRAD else dtype
        )
        self.band = scratch(algorithm.tile, columns * algorithm.tile, plan.panel)
        self.cotangent_band = scratch(*self.band.shape)
        clear(self.rows)
        clear(self.cotangent_band)

        tiles = round_up(plan.bands * columns, register_block(plan.panel)[0]) + 1
        planes = algorithm.window**2 // plan.fold
        self.source = scratch(planes, tiles, _spaced(plan.depth), dtype=dtype)
        self.source = self.source.channels(0, round_up(plan.depth, lanes()))
        # Holds the cotangent, until each plane of the result takes its place.
        self.result = scratch(algorithm.outputs**2, tiles, _spaced(plan.panel))
        self.result = self.result.channels(0, plan.panel)

    def transform_source(self, read: RowFn, first_tile: Int, image: Int, band: Int) -> None:
        plan, (window, step, padding, *_) = self.plan, self.plan.algorithm
        _, height, width, channels = plan.source
        top = band * step - padding
        known = where(band >= 1, top + max(window - step, 0), top)  # the last band read those
        for row in loop(minimum(top + window, height), start=maximum(known, 0)):
            pixels = self.rows.at(row % self.ring).shifted(padding * channels)
            read(Array.dense(pixels.pointer, pixels.dtype, (width, channels)), image, row)

        inside = [(top + i >= 0) & (top + i < height) for i in range(window)]
        rows = [
            self.rows.at(where(inside[i], (top + i) % self.ring, self.ring)) for i in range(window)
        ]
        for tile in loop(plan.grid[1]):
            for channel in loop(plan.depth, lanes(), unroll=4 if plan.fold > 1 else 1):
                corner = [row.shifted(tile * step * channels + channel) for row in rows]
                square = [[row[j * channels] for j in range(window // plan.fold)] for row in corner]
                out = self.source.shifted(0, first_tile + tile, channel)
                for plane, value in enumerate(nested(plan.algorithm.input, square)):
                    out[plane] = value

    def transform_cotangent(self, read: RowFn, first_tile: Int, image: Int, band: Int) -> None:
        side = self.plan.algorithm.tile
        for row in loop(side) if self.plan.result[1] % side else ():
            clear(self.cotangent_band.at(row))  # the last band reaches past the image
        self._each_row(read, self.cotangent_band, image, band)
        used = {term.output for term in self.plan.terms}
        for pixels, planes in self._each_tile(self.cotangent_band, first_tile):
            square = [[pixels[i, j] for j in range(side)] for i in range(side)]
            for plane, value in enumerate(nested(self.plan.algorithm.output_adjoint, square)):
                if plane in used:
                    planes[plane] = value

    def transform_result(self, write: RowFn, first_tile: Int, image: Int, band: Int) -> None:
        algorithm, side = self.plan.algorithm, self.plan.algorithm.outputs
        if algorithm.tile == 1:  # the plane is the row
            write(self._cropped(self.result.at(0).shifted(first_tile)), image, band)
            return
        for pixels, planes in self._each_tile(self.band, first_tile):
            square = [[planes[i * side + j] for j in range(side)] for i in range(side)]
            for pixel, value in enumerate(nested(algorithm.output, square)):
                pixels[divmod(pixel, algorithm.tile)] = value
        self._each_row(write, self.band, image, band)

    def multiply(
        self, tiles: Int, kernel: Array | None, kernel_gradient: Array | None, upcoming: list[Rows]
    ) -> None:
        plan, paired = self.plan, self.plan.paired
        outputs = [term.output for term in plan.terms]
        planes = range(plan.algorithm.outputs**2)
        starts = [sum(each < plane for each in outputs) for plane in planes]
        counts = [outputs.count(plane) for plane in planes]
        blocks = len(planes) * count_blocks(plan.bands * plan.grid[1], plan.panel) if kernel else 0
        blocks += len(outputs) * count_blocks(plan.depth, plan.panel) if kernel_gradient else 0
        options = {"paired": paired, "between": Prefetcher(upcoming, blocks)}

        for plane in loop(len(planes)):

            def terms(plane: Int = plane) -> Iterator[tuple[Int, Int]]:
                for index in loop(lookup(counts, plane)):
                    term = lookup(starts, plane) + index
                    yield term, lookup([each.input for each in plan.terms], term)

            if kernel_gradient:
                cotangent = _along_tiles(self.result.at(plane), tiles, paired)
                for term, input in terms():
                    source = _along_tiles(self.source.at(input), tiles, paired)
                    factors = [(source.transposed(), cotangent)]
                    depth = (tiles + 1) // 2 if paired else tiles
                    multiply(
                        kernel_gradient.at(term),
                        factors.copy,
                        plan.depth,
                        depth,
                        add=True,
                        **options,
                    )
            if kernel:
                left = self.source.as_pairs() if paired else self.source
                multiply(
                    self.result.at(plane),
                    lambda: ((left.at(input), kernel.at(term)) for term, input in terms()),
                    tiles,
                    plan.depth >> paired,
                    add=False,
                    **options,
                )

    def _each_tile(self, band: Array, first_tile: Int) -> Iterator[tuple[Array, Array]]:
        """Each vector's pixels in `band`, and its planes."""
        for tile in loop(self.plan.grid[1]):
            for channel in loop(self.plan.panel, lanes()):
                pixels = band.shifted(0, tile * self.plan.algorithm.tile, channel)
                yield pixels, self.result.shifted(0, first_tile + tile, channel)

    def _each_row(self, fn: RowFn, pixels: Array, image: Int, band: Int) -> None:
        side = self.plan.algorithm.tile
        for row in loop(minimum(side, self.plan.result[1] - band * side)):
            fn(self._cropped(pixels.at(row)), image, band * side + row)

    def _cropped(self, row: Array) -> Array:
        return Array(row.pointer, row.dtype, (self.plan.result[2], self.plan.panel), row.strides)


def _along_tiles(plane: Array, tiles: Int, paired: bool) -> Array:
    """As a factor of a product that sums over the tiles. An odd one is paired with zeros."""
    if not paired:
        return plane
    pairs = scratch(plane.shape[0] // 2 + 1, _spaced(plane.shape[1]))
    clear(plane.at(tiles))
    for pair in loop((tiles + 1) // 2):
        for channel in vectors(plane):
            pairs[pair, channel] = bfloat16.pair(*(plane[2 * pair + i, channel] for i in (0, 1)))
    return pairs


def _spaced(length: int) -> int:
    """Whole vectors. Long rows get more, so that a column does not fall into a few cache sets."""
    length = round_up(length, lanes())
    return length + 16 if length % 128 == 0 else length
