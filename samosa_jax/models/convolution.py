"""A convolution whose gradients, on a CPU, are forward convolutions too.

XLA's own gradient convolutions reverse, dilate or transpose their operands, and so miss the fast
CPU kernels. Other devices keep them.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp


def plain_convolve(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """[batch, height, width, in] by [size, size, in, out], where `size` is odd.

    It pads both sides alike, as PyTorch does. Flax's "SAME" would pad one side only at stride 2.
    """
    return _correlate(x, kernel, [(len(kernel) // 2,) * 2] * 2, stride=stride)


convolve = jax.custom_vjp(plain_convolve, nondiff_argnums=(2,))


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, tuple]:
    return plain_convolve(x, kernel, stride), (x, kernel)


@functools.partial(jax.jit, static_argnums=0, inline=True)  # traced once for each shape
def _backward(stride: int, inputs: tuple, grad: jax.Array) -> tuple[jax.Array, jax.Array]:
    def on_cpu(x: jax.Array, kernel: jax.Array, grad: jax.Array) -> tuple:
        return _input_gradient(x, kernel, grad, stride), _kernel_gradient(x, kernel, grad, stride)

    def elsewhere(x: jax.Array, kernel: jax.Array, grad: jax.Array) -> tuple:
        return jax.vjp(functools.partial(plain_convolve, stride=stride), x, kernel)[1](grad)

    return jax.lax.platform_dependent(*inputs, grad, cpu=on_cpu, default=elsewhere)


convolve.defvjp(_forward, _backward)


def _input_gradient(x: jax.Array, kernel: jax.Array, grad: jax.Array, stride: int) -> jax.Array:
    """Each of the stride x stride phases of the input becomes a group of output channels.

    Input pixel `stride * i + phase` meets output pixel `i + offset` at the kernel's tap
    `phase + half - stride * offset`.
    """
    size, half = len(kernel), len(kernel) // 2
    before, after = half // stride, (half + stride - 1) // stride
    offsets = before + 1 + after
    low = stride * after - half
    taps = jnp.pad(kernel, [(low, stride * offsets - size - low)] * 2 + [(0, 0)] * 2)
    taps = taps.reshape(offsets, stride, offsets, stride, *kernel.shape[2:])[::-1, :, ::-1]
    taps = taps.transpose(0, 2, 5, 1, 3, 4).reshape(offsets, offsets, grad.shape[-1], -1)
    # oneDNN is not given a convolution whose kernel is visibly reversed.
    phases = _correlate(grad, jax.lax.optimization_barrier(taps), [(before, after)] * 2)
    batch, height, width, _ = grad.shape
    pixels = phases.reshape(batch, height, width, stride, -1).swapaxes(2, 3)
    return pixels.reshape(batch, height * stride, width * stride, -1)[:, : x.shape[1], : x.shape[2]]


def _kernel_gradient(x: jax.Array, kernel: jax.Array, grad: jax.Array, stride: int) -> jax.Array:
    if len(kernel) == 1:
        x, stride = x[:, ::stride, ::stride], 1
    # Transposing is slow when it is merged with the arithmetic before it.
    x, grad = jax.lax.optimization_barrier((x, grad))
    # A batch too large for the cache goes in parts.
    part = 32 if x.size > 2**22 else len(x)
    parts = (
        _kernel_gradient_of_part(x[start:][:part], kernel, grad[start:][:part], stride)
        for start in range(0, len(x), part)
    )
    return jnp.stack(list(parts)).sum(0)


def _kernel_gradient_of_part(
    x: jax.Array, kernel: jax.Array, grad: jax.Array, stride: int
) -> jax.Array:
    """The batch takes the place of the channels, and the channels lie along each row."""
    size, half = len(kernel), len(kernel) // 2
    batch, height, width, channels = x.shape
    below, right = (stride * (grad.shape[i] - 1) + size - half - x.shape[i] for i in (1, 2))
    result = _correlate(
        x.reshape(batch, -1).T.reshape(1, height, width * channels, batch),
        grad.transpose(1, 2, 0, 3),
        [(half, max(below, 0)), (half * channels, max(right, 0) * channels)],
        rhs_dilation=(stride, stride * channels),
    )
    return result[0, :size, : size * channels].reshape(kernel.shape)


def _correlate(
    x: jax.Array, kernel: jax.Array, padding: list, stride: int = 1, **options: Any
) -> jax.Array:
    if x.shape[2] < kernel.shape[1]:
        # oneDNN is not given an image that is narrower than the kernel, unless it comes padded.
        x = jax.lax.optimization_barrier(jnp.pad(x, [(0, 0), *padding, (0, 0)]))
        padding = [(0, 0)] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"), **options
    )
