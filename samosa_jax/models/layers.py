"""Layers that behave as PyTorch's do, on batches that are padded and split over devices."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp


class TrainMode(NamedTuple):
    """What layers need to know of a training batch. Without one they run in evaluation mode."""

    mask: jax.Array  # bool [batch], false for padding
    keys: jax.Array | None = None  # [batch]; an image's dropout is the same on any device
    statistics_rate: jax.Array | float = 0.1  # PyTorch's BatchNorm momentum
    axis: str | None = None  # the mesh axis that the batch is split over

    def total(self, values: jax.Array) -> jax.Array:
        """Sums `values`, [batch, ...], over the real images on all devices.

        Means are built from such sums. A mean of each device's means would be wrong when
        padding is uneven, and NaN where a device holds padding alone.
        """
        mask = jnp.expand_dims(self.mask, range(1, values.ndim))
        local = jnp.where(mask, values, 0).sum(0)
        return jax.lax.psum(local, self.axis) if self.axis else local

    def size(self) -> jax.Array:
        return self.total(jnp.ones(self.mask.shape))


def torch_uniform(key: jax.Array, shape: tuple[int, ...], fan_in: int) -> jax.Array:
    """PyTorch's default for the weights and biases of linear layers and convolutions."""
    bound = fan_in**-0.5
    # A flat draw compiles four times faster than a four-dimensional one.
    return jax.random.uniform(key, (math.prod(shape),), jnp.float32, -bound, bound).reshape(shape)


class Conv(nn.Module):
    """Pads both sides alike. Flax's "SAME" would pad one side only at stride 2."""

    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", torch_uniform, shape, self.size**2 * x.shape[-1])
        return jax.lax.conv_general_dilated(
            x,
            kernel.astype(x.dtype),
            window_strides=(self.stride, self.stride),
            padding=[(self.size // 2, self.size // 2)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )


class Dense(nn.Module):
    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        fan_in = x.shape[-1]
        kernel = self.param("kernel", torch_uniform, (fan_in, self.features), fan_in)
        bias = self.param("bias", torch_uniform, (self.features,), fan_in)
        return x @ kernel + bias[None]


class BatchNorm(nn.Module):
    """Unlike Flax's, it keeps the unbiased variance and weighs every real image alike."""

    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: jax.Array, mode: TrainMode | None) -> jax.Array:
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)

        wide = x.astype(jnp.float32)
        if mode is None:
            mean, var = running_mean.value, running_var.value
        else:
            count = mode.size() * x.shape[1] * x.shape[2]
            sums = jnp.stack([wide.sum((1, 2)), jnp.square(wide).sum((1, 2))], axis=1)
            mean, mean_square = mode.total(sums) / count
            var = jnp.maximum(mean_square - jnp.square(mean), 0)
            unbiased = var * count / jnp.maximum(count - 1, 1)
            running_mean.value += mode.statistics_rate * (mean - running_mean.value)
            running_var.value += mode.statistics_rate * (unbiased - running_var.value)
        gain = scale * jax.lax.rsqrt(var + self.epsilon)
        return ((wide - mean) * gain + bias).astype(x.dtype)


def dropout(x: jax.Array, rate: float, mode: TrainMode | None) -> jax.Array:
    if mode is None or rate == 0:
        return x
    keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, x.shape[1:]))(mode.keys)
    return jnp.where(keep, x / (1 - rate), 0)
