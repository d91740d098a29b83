"""Batch normalisation, the shortcut's sum and the ReLU as one operation.

Its gradient is written out, so that each direction takes few passes over the activations and
keeps no float32 copy of them.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

EPSILON = 1e-5


def total(values: jax.Array, mask: jax.Array, axis: str | None) -> jax.Array:
    """Sums `values`, [batch, ...], over the real images on all devices along `axis`.

    Means are built from such sums. A mean of each device's means would be wrong when padding is
    uneven, and NaN where a device holds padding alone.
    """
    local = jnp.where(jnp.expand_dims(mask, range(1, values.ndim)), values, 0).sum(0)
    return jax.lax.psum(local, axis) if axis else local


@dataclasses.dataclass(frozen=True)
class Plain:
    """Arithmetic on arrays shaped like `like`, left to the compiler to fuse."""

    like: jax.Array

    def wide(self, x: jax.Array) -> jax.Array:
        return x.astype(jnp.float32)

    def narrow(self, x: jax.Array) -> jax.Array:
        return x.astype(self.like.dtype)

    def spread(self, per_channel: jax.Array) -> jax.Array:
        return per_channel

    def sums(self, a: jax.Array, b: jax.Array, mask: jax.Array) -> jax.Array:
        """Each channel's sums of a and of a * b over the real images: [2, channels]."""
        a = jnp.where(mask[:, None, None, None], self.wide(a), 0)
        return jnp.stack([a.sum((0, 1, 2)), (a * self.wide(b)).sum((0, 1, 2))])


class AlongRows(Plain):
    """The same for a CPU, which vectorises an innermost axis of 16 channels five times worse.

    The barriers keep its compiler from merging passes, which it does at a loss.
    """

    def wide(self, x: jax.Array) -> jax.Array:
        return x.reshape(*x.shape[:2], -1).astype(jnp.float32)

    def narrow(self, x: jax.Array) -> jax.Array:
        return jax.lax.optimization_barrier(x.astype(self.like.dtype)).reshape(self.like.shape)

    def spread(self, per_channel: jax.Array) -> jax.Array:
        return jax.lax.optimization_barrier(jnp.tile(per_channel, self.like.shape[2])[None, None])

    def sums(self, a: jax.Array, b: jax.Array, mask: jax.Array) -> jax.Array:
        batch, _, width, channels = a.shape
        shape = (batch, -1, math.gcd(width, max(1, 64 // channels)) * channels)
        # The library that sums is fast at squaring on the way, but slow at other products.
        second = a if a is b else self.narrow(self.wide(a) * self.wide(b))
        apart = jax.lax.optimization_barrier([each.reshape(shape) for each in (a, second)])
        alone, second = (each.astype(jnp.float32) for each in apart)
        product = jnp.square(second) if a is b else second
        sums = jnp.stack(jax.lax.optimization_barrier([alone.sum(1), product.sum(1)]), axis=1)
        return total(sums.reshape(batch, 2, -1, channels).sum(2), mask, None)


def _by_platform(fn: Callable[[Plain], Any], x: jax.Array) -> Any:
    return jax.lax.platform_dependent(cpu=lambda: fn(AlongRows(x)), default=lambda: fn(Plain(x)))


@functools.partial(jax.jit, static_argnums=4, inline=True)  # traced once for each shape
def affine(
    x: jax.Array, gain: jax.Array, offset: jax.Array, shortcut: jax.Array | None, relu: bool
) -> jax.Array:
    """`x * gain + offset + shortcut`, with a gain and an offset for each channel."""

    def compute(layout: Plain) -> jax.Array:
        y = layout.wide(x) * layout.spread(gain) + layout.spread(offset)
        y = y if shortcut is None else y + layout.wide(shortcut)
        return layout.narrow(jnp.maximum(y, 0) if relu else y)

    return _by_platform(compute, x)


@functools.partial(jax.jit, static_argnums=(5, 6), inline=True)
def _forward(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    shortcut: jax.Array | None,
    mask: jax.Array,
    axis: str | None,
    relu: bool,
) -> tuple[tuple, tuple]:
    count = total(jnp.ones(len(x)), mask, axis) * x.shape[1] * x.shape[2]
    sums = _by_platform(lambda layout: layout.sums(x, x, mask), x)
    mean, mean_square = (jax.lax.psum(sums, axis) if axis else sums) / count
    var = jnp.maximum(mean_square - jnp.square(mean), 0)
    inverse_std = jax.lax.rsqrt(var + EPSILON)
    gain = scale * inverse_std
    y = affine(x, gain, bias - mean * gain, shortcut, relu)
    unbiased = var * count / jnp.maximum(count - 1, 1)
    return (y, mean, unbiased), (x, y, shortcut, mask, count, mean, inverse_std, gain)


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _backward(axis: str | None, relu: bool, kept: tuple, grads: tuple) -> tuple:
    x, y, shortcut, mask, count, mean, inverse_std, gain = kept

    def compute(layout: Plain) -> tuple:
        grad = grads[0]
        if relu:
            grad = layout.narrow(jnp.where(layout.wide(y) > 0, layout.wide(grad), 0))
        sums = layout.sums(grad, x, mask)
        local = jnp.stack([sums[0], (sums[1] - mean * sums[0]) * inverse_std])
        bias_grad, scale_grad = jax.lax.psum(local, axis) if axis else local
        # What reaches x through the statistics, to which padding does not contribute.
        slope = -gain * inverse_std * scale_grad / count
        level = -gain * bias_grad / count - mean * slope
        indirect = layout.wide(x) * layout.spread(slope) + layout.spread(level)
        indirect *= jnp.expand_dims(mask, range(1, indirect.ndim))
        x_grad = layout.narrow(layout.wide(grad) * layout.spread(gain) + indirect)
        # The weights' gradients stay this device's share: the step sums them all at once.
        return x_grad, local[1], local[0], None if shortcut is None else grad, None

    return _by_platform(compute, x)


@functools.partial(jax.custom_vjp, nondiff_argnums=(5, 6))
def normalize(
    x: jax.Array,
    scale: jax.Array,
    bias: jax.Array,
    shortcut: jax.Array | None,
    mask: jax.Array,
    axis: str | None,
    relu: bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The output, and the batch's mean and unbiased variance. Those two carry no gradient."""
    return _forward(x, scale, bias, shortcut, mask, axis, relu)[0]


normalize.defvjp(_forward, _backward)
