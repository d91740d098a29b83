"""Batch normalisation, the shortcut's sum and the ReLU as one operation.

Its gradient is written out, so that each direction takes few passes over the activations and
keeps no float32 copy of them.
"""

import functools
import math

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


def affine(
    x: jax.Array, gain: jax.Array, offset: jax.Array, shortcut: jax.Array | None, relu: bool
) -> jax.Array:
    """`x * gain + offset + shortcut`, with a gain and an offset for each channel."""
    y = _wide_rows(x) * _along_rows(gain, x) + _along_rows(offset, x)
    y = y if shortcut is None else y + _wide_rows(shortcut)
    return _narrow(jnp.maximum(y, 0) if relu else y, x)


@functools.partial(jax.jit, static_argnums=(5, 6), inline=True)  # traced once for each shape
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
    mean, mean_square = total(_sums(x), mask, axis) / count
    var = jnp.maximum(mean_square - jnp.square(mean), 0)
    inverse_std = jax.lax.rsqrt(var + EPSILON)
    gain = scale * inverse_std
    y = affine(x, gain, bias - mean * gain, shortcut, relu)
    unbiased = var * count / jnp.maximum(count - 1, 1)
    return (y, mean, unbiased), (x, y, shortcut, mask, count, mean, inverse_std, gain)


@functools.partial(jax.jit, static_argnums=(0, 1), inline=True)
def _backward(axis: str | None, relu: bool, kept: tuple, grads: tuple) -> tuple:
    x, y, shortcut, mask, count, mean, inverse_std, gain = kept
    grad = grads[0]
    if relu:
        grad = _narrow(jnp.where(_wide_rows(y) > 0, _wide_rows(grad), 0), x)
    sums = _sums(grad, x).sum(0)
    local = jnp.stack([sums[0], (sums[1] - mean * sums[0]) * inverse_std])
    bias_grad, scale_grad = jax.lax.psum(local, axis) if axis else local
    # What reaches x through the statistics, to which padding does not contribute.
    slope = -gain * inverse_std * scale_grad / count
    level = -gain * bias_grad / count - mean * slope
    indirect = _wide_rows(x) * _along_rows(slope, x) + _along_rows(level, x)
    x_grad = _wide_rows(grad) * _along_rows(gain, x) + indirect * mask[:, None, None]
    # The weights' gradients stay this device's share: the step sums them all at once.
    return _narrow(x_grad, x), local[1], local[0], None if shortcut is None else grad, None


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


def _sums(a: jax.Array, b: jax.Array | None = None) -> jax.Array:
    """Each image's sums of a and of a * b (by default a * a): [batch, 2, channels]."""
    batch, _, width, channels = a.shape
    shape = (batch, -1, math.gcd(width, max(1, 64 // channels)) * channels)
    operands = _apart(*(each.reshape(shape) for each in (a, a, a if b is None else b)))
    alone, left, right = (each.astype(jnp.float32) for each in operands)
    product = jnp.square(left) if b is None else left * right
    sums = jnp.stack(_apart(alone.sum(1), product.sum(1)), axis=1)
    return sums.reshape(batch, 2, -1, channels).sum(2)


# Arithmetic runs along whole rows, [batch, height, width * channels]: a CPU vectorises an
# innermost axis of 16 channels five times worse.


def _wide_rows(x: jax.Array) -> jax.Array:
    return x.reshape(*x.shape[:2], -1).astype(jnp.float32)


def _along_rows(per_channel: jax.Array, like: jax.Array) -> jax.Array:
    return _apart(jnp.tile(per_channel, like.shape[2])[None, None])[0]


def _narrow(rows: jax.Array, like: jax.Array) -> jax.Array:
    return _apart(rows.astype(like.dtype))[0].reshape(like.shape)


def _apart(*arrays: jax.Array) -> tuple[jax.Array, ...]:
    """Keeps a CPU's compiler from merging the work before and after, which it does at a loss."""
    return jax.lax.platform_dependent(arrays, cpu=jax.lax.optimization_barrier, default=lambda a: a)
