"""A panel of the kernel on its way into the products, and its gradient on the way out.

A backward pass convolves with the kernel flipped and its two axes of channels swapped.
"""

from collections.abc import Iterator

from samosa_jax.ops.cpu import bfloat16
from samosa_jax.ops.cpu.algorithms import nested
from samosa_jax.ops.cpu.arrays import Array, clear, scratch, transpose
from samosa_jax.ops.cpu.plan import Plan
from samosa_jax.ops.cpu.tracing import Int, lanes, loop


class Weights:
    """Transformed, a panel is [terms, depth, panel]."""

    def __init__(self, plan: Plan, first: Int, backward: bool) -> None:
        """The panel starts at channel `first`."""
        self._plan, self._first, self._backward = plan, first, backward
        # Each transformed tap's term, and where in that term's depth it starts.
        self._places = {
            tap: (index, place * plan.source[3])
            for index, term in enumerate(plan.terms)
            for place, tap in enumerate(term.taps)
        }

    def transform(self, kernel: Array) -> Array:
        plan, group = self._plan, self._plan.per_lane
        result, taps = self._allocate(plan.depth // group), range(plan.size)
        for start, slab in self._slabs(kernel):
            for stored, swapped in self._swaps(kernel, start, slab):
                transpose(stored, swapped)
            for channel in loop(slab.shape[2], group):
                for column in loop(plan.panel, lanes()):
                    views = (slab.shifted(0, 0, channel + i, column) for i in range(group))
                    squares = ([[view[r, s] for s in taps] for r in taps] for view in views)
                    planes = [nested(plan.algorithm.kernel, square) for square in squares]
                    out = result.shifted(0, (start + channel) // group, column)
                    for tap, (term, depth) in self._places.items():
                        values = [each[tap] for each in planes]
                        value = bfloat16.pair(*values) if plan.paired else values[0]
                        out[term, depth // group] = value
        return result

    def zero_gradient(self) -> Array:
        clear(gradient := self._allocate(self._plan.depth))
        return gradient

    def store_gradient(self, transformed: Array, gradient: Array) -> None:
        plan, side = self._plan, len(self._plan.algorithm.terms)
        places = [[self._places[r * side + s] for s in range(side)] for r in range(side)]
        for start, slab in self._slabs(gradient):
            for channel in loop(slab.shape[2]):
                for column in loop(plan.panel, lanes()):
                    planes = transformed.shifted(0, start + channel, column)
                    square = [[planes[place] for place in row] for row in places]
                    out = slab.shifted(0, 0, channel, column)
                    for tap, value in enumerate(nested(plan.algorithm.kernel_adjoint, square)):
                        out[divmod(tap, plan.size)] = value
            for stored, swapped in self._swaps(gradient, start, slab):
                transpose(swapped, stored)

    def _allocate(self, depth: int) -> Array:
        """The spare row keeps the terms out of each other's cache sets."""
        return scratch(len(self._plan.terms), depth + 1, self._plan.panel)

    def _slabs(self, kernel: Array) -> Iterator[tuple[Int, Array]]:
        """[size, size, some of the source's channels, panel], after the first of those channels."""
        plan = self._plan
        if self._backward:
            slab = scratch(plan.size, plan.size, lanes(), plan.panel)
            yield from ((start, slab) for start in loop(plan.source[3], lanes()))
        else:
            yield 0, kernel.channels(self._first, plan.panel)

    def _swaps(self, kernel: Array, start: Int, slab: Array) -> Iterator[tuple[Array, Array]]:
        """For a backward pass, each tap's block of the kernel and its transpose in `slab`."""
        size = self._plan.size
        for tap in loop(size**2) if self._backward else ():
            r, s = tap // size, tap % size
            stored = kernel.at(size - 1 - r, size - 1 - s).shifted(self._first, start)
            yield stored.resized(self._plan.panel, lanes()), slab.at(r, s)
