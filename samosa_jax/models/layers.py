"""Layers that behave as PyTorch's do, on batches that are padded and split over devices."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from samosa_jax.models import batch_norm
from samosa_jax.models.convolution import convolve


class TrainMode(NamedTuple):
    """What layers need to know of a training batch. Without one they run in evaluation mode."""

    mask: jax.Array  # bool [batch], false for padding
    keys: jax.Array | None = None  # [batch]; an image's dropout is the same on any device
    statistics_rate: jax.Array | float = 0.1  # PyTorch's BatchNorm momentum
    axis: str | None = None  # the mesh axis that the batch is split over

    def share_of_mean(self, values: jax.Array, where: jax.Array | bool = True) -> jax.Array:
        """This device's share of a mean over the real images at `where`, or 0 if there are none."""
        used = self.mask & where
        count = batch_norm.total(jnp.ones(len(used)), used, self.axis)
        return jnp.where(used, values, 0).sum() / jnp.maximum(count, 1)

    def gather(self, values: jax.Array) -> jax.Array:
        """`values`, [batch, ...], from all devices, for a loss that compares images."""
        return jax.lax.all_gather(values, self.axis, tiled=True) if self.axis else values

    def share_of(self, loss: jax.Array) -> jax.Array:
        """This device's share of a loss that every device has computed whole."""
        return loss / jax.lax.axis_size(self.axis) if self.axis else loss


def torch_uniform(key: jax.Array, shape: tuple[int, ...], fan_in: int) -> jax.Array:
    """PyTorch's default for the weights and biases of linear layers and convolutions."""
    bound = fan_in**-0.5
    # A flat draw compiles four times faster than a four-dimensional one.
    return jax.random.uniform(key, (math.prod(shape),), jnp.float32, -bound, bound).reshape(shape)


class Conv(nn.Module):
    features: int
    size: int = 3
    stride: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", torch_uniform, shape, self.size**2 * x.shape[-1])
        return convolve(x, kernel.astype(x.dtype), self.stride)


class Dense(nn.Module):
    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        fan_in = x.shape[-1]
        kernel = self.param("kernel", torch_uniform, (fan_in, self.features), fan_in)
        if not self.use_bias:
            return x @ kernel
        return x @ kernel + self.param("bias", torch_uniform, (self.features,), fan_in)[None]


class BatchNorm(nn.Module):
    """Unlike Flax's, it keeps the unbiased variance and weighs every real image alike."""

    relu: bool = True

    @nn.compact
    def __call__(
        self, x: jax.Array, mode: TrainMode | None, shortcut: jax.Array | None = None
    ) -> jax.Array:
        """Normalises `x`, adds `shortcut`, and applies the ReLU."""
        shape = x.shape[-1:]
        scale = self.param("scale", nn.initializers.ones, shape)
        bias = self.param("bias", nn.initializers.zeros, shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shape)

        if mode is None:
            gain = scale * jax.lax.rsqrt(running_var.value + batch_norm.EPSILON)
            return batch_norm.affine(x, gain, bias - running_mean.value * gain, shortcut, self.relu)
        y, mean, var = batch_norm.normalize(
            x, scale, bias, shortcut, mode.mask, mode.axis, self.relu
        )
        running_mean.value += mode.statistics_rate * (mean - running_mean.value)
        running_var.value += mode.statistics_rate * (var - running_var.value)
        return y


def dropout(x: jax.Array, rate: float, mode: TrainMode | None) -> jax.Array:
    if mode is None or rate == 0:
        return x
    keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, x.shape[1:]))(mode.keys)
    return jnp.where(keep, x / (1 - rate), 0)
