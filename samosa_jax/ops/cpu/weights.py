"""A panel of the kernel on its way into the products, and its gradient on the way out.

A backward pass convolves with the kernel flipped and its two axes of channels swapped.
"""

import itertools
from collections.abc import Iterator

from samosa_jax.ops.cpu import bfloat16
from samosa_jax.ops.cpu.algorithms import nested
from samosa_jax.ops.cpu.arrays import Array, clear, scratch, transpose
from samosa_jax.ops.cpu.plan import Plan
from samosa_jax.ops.cpu.tracing import Int, lanes, loop


class Weights:
    def __init__(self, plan: Plan, first: Int, backward: bool) -> None:
        """The panel starts at channel `first`."""
        self.plan, self.first, self.backward = plan, first, backward
        # Each tap's term, and where in that term's depth it starts.
        self.places = {
            tap: (index, place * plan.source[3])
            for index, term in enumerate(plan.terms)
            for place, tap in enumerate(term.taps)
        }
        if backward:
            self.swapped = scratch(plan.size, plan.size, lanes(), plan.panel)

    def allocate(self, depth: int) -> Array:
        """[terms, depth, panel]. The spare row keeps terms out of each other's cache sets."""
        return scratch(len(self.plan.terms), depth + 1, self.plan.panel)

    def transform(self, kernel: Array) -> Array:
        plan, group = self.plan, 1 + self.plan.paired
        result, taps = self.allocate(plan.depth // group), range(plan.size)
        for start, slab in self._slabs(kernel):
            for there, here in self._swaps(kernel, start):
                transpose(there, here)
            for channel in loop(slab.shape[2], group):
                for column in loop(plan.panel, lanes()):
                    each = [slab.shifted(0, 0, channel + i, column) for i in range(group)]
                    squares = ([[g[r, s] for s in taps] for r in taps] for g in each)
                    planes = zip(*(nested(plan.algorithm.kernel, g) for g in squares), strict=True)
                    out = result.shifted(0, (start + channel) // group, column)
                    for tap, values in enumerate(planes):
                        term, depth = self.places[tap]
                        out[term, depth // group] = (
                            bfloat16.pair(*values) if plan.paired else values[0]
                        )
        return result

    def zero_gradient(self) -> Array:
        clear(gradient := self.allocate(self.plan.depth))
        return gradient

    def store_gradient(self, transformed: Array, gradient: Array) -> None:
        plan, side = self.plan, len(self.plan.algorithm.terms)
        for start, slab in self._slabs(gradient):
            for channel in loop(slab.shape[2]):
                for column in loop(plan.panel, lanes()):
                    planes = transformed.shifted(0, start + channel, column)
                    square = [
                        [planes[self.places[r * side + s]] for s in range(side)]
                        for r in range(side)
                    ]
                    out = slab.shifted(0, 0, channel, column)
                    for tap, value in enumerate(nested(plan.algorithm.kernel_adjoint, square)):
                        out[divmod(tap, plan.size)] = value
            for there, here in self._swaps(gradient, start):
                transpose(here, there)

    def _slabs(self, kernel: Array) -> Iterator[tuple[Int, Array]]:
        """[size, size, some source channels, panel], and the first of those channels."""
        if self.backward:
            return zip(loop(self.plan.source[3], lanes()), itertools.repeat(self.swapped))
        return iter([(0, kernel.channels(self.first, self.plan.panel))])

    def _swaps(self, kernel: Array, start: Int) -> Iterator[tuple[Array, Array]]:
        """Each tap's block of the kernel, and the place of its transpose in the slab."""
        size = self.plan.size
        for tap in loop(size**2) if self.backward else ():
            there = kernel.at(size - 1 - tap // size, size - 1 - tap % size).shifted(
                self.first, start
            )
            block = Array(there.pointer, there.dtype, (self.plan.panel, lanes()), there.strides)
            yield block, self.swapped.at(tap // size, tap % size)
