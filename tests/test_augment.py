import jax
import numpy as np
import pytest
from helpers import random_images
from PIL import Image, ImageOps

from samosa_jax.config import AugmentConfig
from samosa_jax.data.augment import augment, transform


@pytest.mark.parametrize("seed", range(12))
def test_crop_flip_and_rotation_equal_pillows(seed):
    rng = np.random.default_rng(seed)
    side, (down, right) = (32, 64, 9)[seed % 3], rng.integers(-4, 5, 2).tolist()
    flip, degrees = seed % 2 == 1, rng.uniform(-15, 15) * (seed > 1)
    [image] = random_images(1, side, seed)
    expected = Image.fromarray(image).crop((right, down, right + side, down + side))
    expected = (ImageOps.mirror(expected) if flip else expected).rotate(degrees)
    ours = jax.jit(transform)(image, np.array([down, right]), flip, degrees)
    # Pillow's fixed-point arithmetic can round a pixel on a border the other way.
    assert (ours != np.asarray(expected)).any(-1).mean() <= 0.003


def test_every_shift_and_both_flips_are_equally_likely():
    image = np.zeros((16, 16, 1), np.uint8)
    image[8, 3] = 1
    keys = jax.random.split(jax.random.key(0), 10_000)
    views = jax.vmap(lambda key: augment(image, key, AugmentConfig(shift=2, rotation=0)))(keys)
    landings = np.asarray(views).sum(0)[..., 0]
    expected = np.zeros((16, 16))
    expected[6:11, 1:6] = expected[6:11, 10:15] = 200
    np.testing.assert_allclose(landings, expected, rtol=0.3)
