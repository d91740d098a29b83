"""Random views on the device. Crop, flip and rotation are a single look-up of bytes."""

import jax
import jax.numpy as jnp

from samosa_jax.config import AugmentConfig
from samosa_jax.data import distortions

NO_AUGMENTATION = AugmentConfig(shift=0, flip=False, rotation=0)


def augment(image: jax.Array, key: jax.Array, config: AugmentConfig) -> jax.Array:
    """A random view of one image, [side, side, channels]."""
    if config == NO_AUGMENTATION:
        return image
    draws = jax.random.uniform(key, (4,))
    shift = jnp.floor(draws[:2] * (2 * config.shift + 1)).astype(jnp.int32) - config.shift
    flip = config.flip & (draws[2] < 0.5)
    image = transform(image, shift, flip, (2 * draws[3] - 1) * config.rotation)
    if config.least_area == 1 and not config.jitter and not config.grey_probability:
        return image
    return _distort(image.astype(jnp.float32), jax.random.fold_in(key, 4), config)


def _distort(image: jax.Array, key: jax.Array, config: AugmentConfig) -> jax.Array:
    crop_key, jitter_key, coins_key = jax.random.split(key, 3)
    coins = jax.random.uniform(coins_key, (2,))
    if config.least_area < 1:
        image = distortions.resized_crop(image, crop_key, config.least_area)
    if config.jitter:
        jittered = distortions.jitter(image, jitter_key, config.jitter)
        image = jnp.where(coins[0] < config.jitter_probability, jittered, image)
    image = jnp.where(coins[1] < config.grey_probability, distortions.grey(image), image)
    return jnp.round(image).astype(jnp.uint8)


def transform(image: jax.Array, shift: jax.Array, flip: jax.Array, degrees: jax.Array) -> jax.Array:
    """Crops at an offset of `shift` (down, right), mirrors if `flip`, then turns anticlockwise.

    As in torchvision, pixels come from the nearest neighbour and the outside is black. The three
    are undone in reverse to find each output pixel's source.
    """
    side = image.shape[0]
    centre = (side - 1) / 2
    y, x = jnp.indices((side, side), jnp.float32) - centre
    sin, cos = jnp.sin(jnp.deg2rad(degrees)), jnp.cos(jnp.deg2rad(degrees))
    row = jnp.floor(centre + 0.5 + x * sin + y * cos).astype(jnp.int32)
    column = jnp.floor(centre + 0.5 + x * cos - y * sin).astype(jnp.int32)

    def inside(row: jax.Array, column: jax.Array) -> jax.Array:
        return (jnp.minimum(row, column) >= 0) & (jnp.maximum(row, column) < side)

    visible = inside(row, column)
    row, column = row + shift[0], jnp.where(flip, side - 1 - column, column) + shift[1]
    pixels = jnp.take(image.reshape(side * side, -1), row * side + column, axis=0, mode="clip")
    return jnp.where((visible & inside(row, column))[..., None], pixels, 0)
