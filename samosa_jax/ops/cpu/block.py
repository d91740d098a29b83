"""Tiles on their way from rows of pixels into the transformed domain, and back."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from samosa_jax.ops.cpu.algorithms import WINOGRAD, nested
from samosa_jax.ops.cpu.arrays import Array, clear, round_up, scratch, spaced
from samosa_jax.ops.cpu.matmul import register_block
from samosa_jax.ops.cpu.plan import Plan
from samosa_jax.ops.cpu.tracing import Index, Int, lanes, loop, maximum, minimum, where

# Fills or consumes a row of pixels, [width, channels], given an image and a row of it.
RowFn = Callable[[Array, Int, Int], None]


class Band(NamedTuple):
    """One row of an image's tiles."""

    image: Int
    row: Index
    first_tile: Int  # in the block


class Block:
    """`source` and `result` are [planes, tiles, channels].

    `result` holds the transformed cotangent, until each plane's product takes its place.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, algorithm, columns = plan, plan.algorithm, plan.grid[1]
        dtype = "bfloat16" if plan.paired else "float32"
        # Room for whole register blocks, and for a tile of zeros to complete a pair.
        tiles = round_up(plan.bands * columns, register_block(plan.panel)[0]) + 1
        source = scratch(algorithm.window**2 // plan.fold, tiles, spaced(plan.depth), dtype=dtype)
        self.source = source.channels(0, round_up(plan.depth, lanes()))
        result = scratch(algorithm.outputs**2, tiles, spaced(plan.panel))
        self.result = result.channels(0, plan.panel)

        # A ring of the source's latest rows with their borders, and after it a row of zeros.
        self._slots = 1 << (algorithm.window - 1).bit_length()
        reach = (columns - 1) * algorithm.step + algorithm.window
        width = max(reach, algorithm.padding + plan.source[2])
        length = spaced(width * plan.source[3] + lanes())
        ring_dtype = "float32" if algorithm is WINOGRAD else dtype  # widened once, not at each use
        self._ring = scratch(self._slots + 1, length, dtype=ring_dtype)
        shape = (algorithm.tile, columns * algorithm.tile, plan.panel)
        self._result_rows, self._cotangent_rows = scratch(*shape), scratch(*shape)
        clear(self._ring)
        clear(self._cotangent_rows)

    def transform_source(self, read: RowFn, band: Band) -> None:
        """An image's bands must come in order, since each reads only the rows that are new."""
        plan, (window, step, padding, *_) = self.plan, self.plan.algorithm
        _, height, width, channels = plan.source
        top = band.row * step - padding
        new = where(band.row >= 1, top + max(window - step, 0), top)
        for y in loop(minimum(top + window, height), start=maximum(new, 0)):
            inner = self._ring.at(y % self._slots).shifted(padding * channels)
            read(Array.dense(inner.pointer, inner.dtype, (width, channels)), band.image, y)

        rows = [
            self._ring.at(where((y >= 0) & (y < height), y % self._slots, self._slots))
            for y in (top + i for i in range(window))
        ]
        for tile in loop(plan.grid[1]):
            for channel in loop(plan.depth, lanes(), unroll=4 if plan.fold > 1 else 1):
                starts = [row.shifted(tile * step * channels + channel) for row in rows]
                pixels = [[row[j * channels] for j in range(window // plan.fold)] for row in starts]
                planes = self.source.shifted(0, band.first_tile + tile, channel)
                for plane, value in enumerate(nested(plan.algorithm.input, pixels)):
                    planes[plane] = value

    def transform_cotangent(self, read: RowFn, band: Band) -> None:
        algorithm, side = self.plan.algorithm, self.plan.algorithm.tile
        if self.plan.result[1] % side:  # the last band reaches past the image
            clear(self._cotangent_rows)
        self._each_row(read, self._cotangent_rows, band)
        used = {term.output for term in self.plan.terms}
        for pixels, planes in self._each_tile(self._cotangent_rows, band):
            square = [[pixels[i, j] for j in range(side)] for i in range(side)]
            for plane, value in enumerate(nested(algorithm.output_adjoint, square)):
                if plane in used:
                    planes[plane] = value

    def transform_result(self, write: RowFn, band: Band) -> None:
        algorithm, side = self.plan.algorithm, self.plan.algorithm.outputs
        if algorithm.tile == 1:  # the one plane is the row
            self._each_row(write, self.result.shifted(0, band.first_tile), band)
            return
        for pixels, planes in self._each_tile(self._result_rows, band):
            square = [[planes[i * side + j] for j in range(side)] for i in range(side)]
            for pixel, value in enumerate(nested(algorithm.output, square)):
                pixels[divmod(pixel, algorithm.tile)] = value
        self._each_row(write, self._result_rows, band)

    def _each_tile(self, rows: Array, band: Band) -> Iterator[tuple[Array, Array]]:
        """For each vector of channels, a tile's pixels in `rows` and its planes in `result`."""
        for tile in loop(self.plan.grid[1]):
            for channel in loop(self.plan.panel, lanes()):
                pixels = rows.shifted(0, tile * self.plan.algorithm.tile, channel)
                yield pixels, self.result.shifted(0, band.first_tile + tile, channel)

    def _each_row(self, transfer: RowFn, rows: Array, band: Band) -> None:
        """Of those within the image."""
        (_, height, width, _), side = self.plan.result, self.plan.algorithm.tile
        for i in loop(minimum(side, height - band.row * side) if height % side else side):
            transfer(rows.at(i).resized(width, self.plan.panel), band.image, band.row * side + i)
