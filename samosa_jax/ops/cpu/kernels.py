"""The kernels behind `reference`'s passes. Each takes a task's number, its inputs and its outputs.

Sums come out for each part of the batch, to be added in a fixed order.
"""

import functools
import math
from collections.abc import Callable, Iterator

from samosa_jax.ops.cpu import convolution
from samosa_jax.ops.cpu.arrays import Array, clear, integers, vectors
from samosa_jax.ops.cpu.convolution import Operand, Part
from samosa_jax.ops.cpu.plan import Plan
from samosa_jax.ops.cpu.tracing import ZERO, Index, Int, Variable, Vector, lanes, loop, when
from samosa_jax.ops.cpu.weights import Weights


def convolve(
    task: Index, x: Array, kernel: Array, mask: Array, z: Array, sums: Array, *, plan: Plan
) -> None:
    part, first = _split(task, plan)
    z, sums = z.channels(first, plan.panel), sums.at(part).channels(first, plan.panel)

    def write(row: Array, image: Int, line: Int) -> None:
        for cell, add in _summing(row, sums):
            z.at(image, line)[cell] = value = row[cell]
            add(value, value * value)  # before any rounding to bfloat16

    clear(sums)
    _clear_padding(z, mask, part, plan.parts)
    images, weights = _real_images(mask, part, plan.parts), Weights(plan, first, backward=False)
    convolution.convolve(
        plan, images, _reader(x), kernel=weights.transform(kernel), result=Operand(write, [z])
    )


def activate(
    task: Index,
    z: Array,
    gain: Array,
    offset: Array,
    shortcut: Array | None,
    mask: Array,
    y: Array,
    *,
    parts: int,
    relu: bool,
) -> None:
    for row in _real_rows(z, mask, task, parts):
        for cell in (row + each for each in _cells(z.at(*row))):
            y[cell] = _activate(z[cell], gain, offset, shortcut, cell, relu)
    _clear_padding(y, mask, task, parts)


def convolve_and_activate(
    task: Index,
    x: Array,
    kernel: Array,
    gain: Array,
    offset: Array,
    shortcut: Array | None,
    y: Array,
    *,
    plan: Plan,
    relu: bool,
) -> None:
    part, first = _split(task, plan)

    def write(row: Array, image: Int, line: Int) -> None:
        for pixel, channel in _cells(row):
            cell = (image, line, pixel, first + channel)
            y[cell] = _activate(row[pixel, channel], gain, offset, shortcut, cell, relu)

    start, count = _share(x.shape[0], part, plan.parts)
    images, weights = Part(count, lambda i: start + i), Weights(plan, first, backward=False)
    result = Operand(write, [each.channels(first, plan.panel) for each in (y, shortcut) if each])
    convolution.convolve(plan, images, _reader(x), kernel=weights.transform(kernel), result=result)


def activate_backward(
    task: Index, y: Array | None, z: Array, mask: Array, grad: Array, sums: Array, *, parts: int
) -> None:
    """Works on `grad` in place. Without `y` there is no ReLU."""
    clear(sums := sums.at(task))
    for row in _real_rows(z, mask, task, parts):
        for cell, add in _summing(z.at(*row), sums):
            value = grad[row + cell]
            if y:
                grad[row + cell] = value = value.where_positive(y[row + cell])
            add(value, value * z[row + cell])
    _clear_padding(grad, mask, task, parts)


def convolve_backward(
    task: Index,
    x: Array,
    kernel: Array,
    grad: Array,
    z: Array,
    factors: Array,
    mask: Array,
    x_grad: Array | None,
    kernel_grads: Array,
    *,
    plan: Plan,
) -> None:
    """Without `x_grad`, the plan is the forward pass's."""
    part, first = _split(task, plan)
    images = _real_images(mask, part, plan.parts)
    weights = Weights(plan, first, backward=x_grad is not None)
    total = weights.zero_gradient()
    if x_grad:
        x, x_grad = (each.channels(first, plan.panel) for each in (x, x_grad))
        convolution.convolve(
            plan,
            images,
            _z_gradient(grad, z, factors),
            kernel=weights.transform(kernel),
            result=_writer(x_grad),
            cotangent=_reader(x),
            kernel_gradient=total,
        )
        _clear_padding(x_grad, mask, part, plan.parts)
    else:
        z_grad = _z_gradient(*(each.channels(first, plan.panel) for each in (grad, z, factors)))
        convolution.convolve(plan, images, _reader(x), cotangent=z_grad, kernel_gradient=total)
    weights.store_gradient(total, kernel_grads.at(part))


def _z_gradient(grad: Array, z: Array, factors: Array) -> Operand:
    def read(row: Array, image: Int, line: Int) -> None:
        for pixel, channel in _cells(row):
            cell = (image, line, pixel, channel)
            gain, slope, intercept = (factors[i, channel] for i in range(3))
            row[pixel, channel] = grad[cell] * gain + (z[cell] * slope + intercept)

    return Operand(read, [grad, z])


def _activate(
    z: Vector, gain: Array, offset: Array, shortcut: Array | None, cell: tuple, relu: bool
) -> Vector:
    y = z * gain[cell[-1]] + offset[cell[-1]]
    y = y + shortcut[cell] if shortcut else y
    return y.relu() if relu else y


def _split(task: Index, plan: Plan) -> tuple[Int, Int]:
    """The task's part of the batch, and the first channel of its panel."""
    return task // plan.panels, task % plan.panels * plan.panel


def _share(count: Int, part: Int, parts: int) -> tuple[Int, Int]:
    start = count * part // parts
    return start, count * (part + 1) // parts - start


def _real_images(mask: Array, part: Int, parts: int) -> Part:
    """The parts share the real images evenly, so padding costs no arithmetic."""
    real, total = integers(mask.shape[0]), Variable(0)
    for image in loop(mask.shape[0]):
        real.set_integer(total.value, image)
        total.value += mask.integer(image)
    start, count = _share(total.value, part, parts)
    return Part(count, lambda i: real.integer(start + i))


def _clear_padding(images: Array, mask: Array, part: Int, parts: int) -> None:
    for image in loop(images.shape[0], parts, start=part):
        with when(mask.integer(image).equals(0)):
            clear(images.at(image))


def _cells(row: Array) -> Iterator[tuple[Int, Int]]:
    return ((pixel, channel) for pixel in loop(row.shape[0]) for channel in vectors(row))


def _summing(row: Array, sums: Array) -> Iterator[tuple[tuple[Int, Int], Callable[..., None]]]:
    """As `_cells`, each with a function that adds two values to its channel's `sums`."""
    together = math.gcd(row.shape[1], 4 * lanes())  # channels whose sums stay in registers
    for first in loop(row.shape[1], together):
        totals = {i: (Variable(ZERO), Variable(ZERO)) for i in range(0, together, lanes())}
        for pixel in loop(row.shape[0]):
            for i, pair in totals.items():
                yield (pixel, first + i), functools.partial(_add_to, pair)
        for i, pair in totals.items():
            for which, total in enumerate(pair):
                sums[which, first + i] += total.value


def _add_to(totals: tuple[Variable, ...], *values: Vector) -> None:
    for total, value in zip(totals, values, strict=True):
        total.value += value


def _real_rows(array: Array, mask: Array, part: Int, parts: int) -> Iterator[tuple[Int, Int]]:
    images = _real_images(mask, part, parts)
    for index in loop(images.size):
        image = images.image(index)
        yield from ((image, line) for line in loop(array.shape[1]))


def _reader(x: Array) -> Operand:
    return Operand(lambda row, image, line: _copy(x.at(image, line), row), [x])


def _writer(x: Array) -> Operand:
    return Operand(lambda row, image, line: _copy(row, x.at(image, line)), [x])


def _copy(source: Array, result: Array) -> None:
    """Of a row. If its channels are not whole vectors, some zeros follow it."""
    if source.shape[1] % lanes() == 0:
        for cell in _cells(source):
            result[cell] = source[cell]
        return
    source, result = source.flat(), result.flat()
    whole = source.shape[0] - (rest := source.shape[0] % lanes())
    for index in loop(whole, lanes()):
        result[index] = source[index]
    if rest:
        result[whole] = source.partial(whole, rest)
