"""How a convolution is computed, and cut into tasks and into blocks that fit the cache.

A task takes a part of the batch and a panel of the result's channels. Parts depend on shapes
alone, and panels change no sum's order, so any number of cores gives the same bits.
"""

import itertools
from typing import NamedTuple

from samosa_jax.ops.cpu.algorithms import WINOGRAD, Algorithm, direct
from samosa_jax.ops.cpu.target import Target
from samosa_jax.ops.geometry import Geometry

Shape = tuple[int, ...]

_MOST_PARTS = 64
_PANEL_BYTES = 2_500_000  # of the transformed kernel, which every block reads again


class Term(NamedTuple):
    """One matrix product: the planes of the transformed output and input that it joins."""

    output: int
    input: int
    taps: tuple[int, ...]  # planes of the transformed kernel, stacked along the depth


class Plan(NamedTuple):
    algorithm: Algorithm
    size: int  # of the kernel
    source: Shape  # [batch, height, width, channels]
    result: Shape
    paired: bool  # the products are in bfloat16
    parts: int = 1
    panel: int = 0  # channels
    bands: int = 1  # in a block. A band is one row of an image's tiles

    @property
    def grid(self) -> tuple[int, int]:
        """An image's rows and columns of tiles."""
        return -(-self.result[1] // self.algorithm.tile), -(-self.result[2] // self.algorithm.tile)

    @property
    def fold(self) -> int:
        """Neighbouring pixels that count as one with more channels, which makes products deeper."""
        return self.size if self.algorithm.tile == 1 else 1

    @property
    def per_lane(self) -> int:
        """Values of a factor in each lane."""
        return 2 if self.paired else 1

    @property
    def depth(self) -> int:
        return self.fold * self.source[3]

    @property
    def terms(self) -> list[Term]:
        """In the order of their outputs."""
        window, terms, outputs = self.algorithm.window, self.algorithm.terms, self.algorithm.outputs
        taps = len(terms)
        if self.fold > 1:
            return [Term(0, row, tuple(range(row * taps, (row + 1) * taps))) for row in range(taps)]
        return sorted(
            Term(a[0] * outputs + b[0], a[1] * window + b[1], (a[2] * taps + b[2],))
            for a, b in itertools.product(terms, terms)
        )

    @property
    def panels(self) -> int:
        return self.result[3] // self.panel

    @property
    def tasks(self) -> int:
        return self.parts * self.panels

    @property
    def multiplications(self) -> int:
        tiles = self.result[0] * self.grid[0] * self.grid[1]
        return tiles * len(self.terms) * self.depth * self.result[3]


def make_plan(
    geometry: Geometry,
    source: Shape,
    result: Shape,
    dtype: str,
    backward: bool,
    target: Target,
    cores: int,
) -> Plan:
    paired = dtype == "bfloat16" and target.dot_bf16 and source[3] % 2 == 0
    plan = Plan(direct(geometry), geometry.size, source, result, paired)
    if geometry == Geometry(3, 1, 1) and source[3] % target.lanes == 0:
        # Its transforms magnify rounding errors, so activations are multiplied in float32.
        # A gradient can bear it: rounded activations have already moved it much further.
        winograd = plan._replace(algorithm=WINOGRAD, paired=paired and backward)
        plan = min(plan, winograd, key=lambda each: each.multiplications // each.per_lane)

    # Each part transforms the kernel and writes a gradient of it, which many tiles must repay.
    tiles_in_part, tiles_in_block = (256, 48) if plan.algorithm is WINOGRAD else (1024, 72)
    (batch, *_, channels), (rows, columns) = result, plan.grid
    parts = split(batch, batch * rows * columns // tiles_in_part)

    # Each panel transforms the input, so they are as wide as the cache and the cores allow.
    widest = max(64, _PANEL_BYTES // (len(plan.terms) * plan.depth * 4 // plan.per_lane))
    widths = range(target.lanes, widest + 1, target.lanes)
    fitting = (n for n in widths if channels % n == 0 and parts * (channels // n) >= cores)
    panel = max(fitting, default=target.lanes)
    return plan._replace(parts=parts, panel=panel, bands=max(1, tiles_in_block // columns))


def split(batch: int, most: int) -> int:
    """How many parts to make. A power of two is shared evenly by most numbers of cores."""
    return 1 << (max(1, min(batch, most, _MOST_PARTS)).bit_length() - 1)
