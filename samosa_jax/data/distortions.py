"""The augmentations that mix pixel values: resized crops and colour changes.

Each takes one float image, [side, side, 3], with values from 0 to 255.
"""

import jax
import jax.numpy as jnp
import numpy as np

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def resized_crop(image: jax.Array, key: jax.Array, least_area: float) -> jax.Array:
    """Enlarges a box with an area of at least `least_area` and sides of 3:4 to 4:3."""
    area, aspect, *corner = jax.random.uniform(key, (4,))
    aspect = (4 / 3) ** (aspect - 0.5)
    size = jnp.sqrt(least_area + area * (1 - least_area)) * jnp.stack([1 / aspect, aspect])
    size = jnp.minimum(size, 1)
    return enlarge(image, jnp.stack(corner) * (1 - size), size)


def enlarge(image: jax.Array, corner: jax.Array, size: jax.Array) -> jax.Array:
    """The box at `corner` (down, right) of `size`, both as shares of the side, made full size."""
    translation = -corner * len(image) / size
    return jax.image.scale_and_translate(
        image, image.shape, (0, 1), 1 / size, translation, "linear"
    )


def jitter(image: jax.Array, key: jax.Array, strength: float) -> jax.Array:
    """Brightness, contrast and saturation within `strength`, and hue within a quarter of it."""
    draws = strength * jax.random.uniform(key, (4,), minval=-1)
    return recolour(image, 1 + draws[0], 1 + draws[1], 1 + draws[2], draws[3] / 4)


def recolour(
    image: jax.Array,
    brightness: jax.Array,
    contrast: jax.Array,
    saturation: jax.Array,
    hue: jax.Array,
) -> jax.Array:
    """Factors as in Pillow's ImageEnhance. `hue` is in turns, about the grey axis of YIQ."""

    def blend(image: jax.Array, base: jax.Array | float, factor: jax.Array) -> jax.Array:
        return jnp.clip(base + factor * (image - base), 0, 255)

    image = blend(image, 0, brightness)
    image = blend(image, grey(image).mean(), contrast)
    image = blend(image, grey(image), saturation)
    sin, cos = jnp.sin(2 * jnp.pi * hue), jnp.cos(2 * jnp.pi * hue)
    turn = jnp.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    return jnp.clip(image @ (np.linalg.inv(_TO_YIQ) @ turn @ _TO_YIQ).T, 0, 255)


def grey(image: jax.Array) -> jax.Array:
    return (image * _TO_YIQ[0]).sum(-1, keepdims=True)
