"""One image, as a person sees it, brought to a square of RGB bytes."""

import numpy as np
from PIL import Image, ImageOps


def fit(image: Image.Image, side: int) -> np.ndarray:
    """Resizes the shorter side to `side` and keeps the centre."""
    if image.size != (side, side):
        image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
    return np.asarray(image)


def fit_pixels(pixels: np.ndarray, side: int) -> np.ndarray:
    """As `fit`, for RGB bytes."""
    return pixels if pixels.shape[:2] == (side, side) else fit(Image.fromarray(pixels), side)
