"""One image, as a person sees it, brought to a square of RGB bytes."""

import contextlib
import functools
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from samosa_jax.data.damage import reading, reason_for
from samosa_jax.errors import SamosaError


class Packed(NamedTuple):
    """An image file that was taken from an archive or a record."""

    name: str
    data: bytes


ImageFile = str | Path | Packed

_UPRIGHT = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_image(file: ImageFile, side: int) -> np.ndarray:
    """Decodes to uint8 [side, side, 3]. Raises a SamosaError that names a file it cannot read."""
    return _fit(_decode(file, 4 * side), side)


def read_picture(file: ImageFile, side: int) -> Image.Image:
    """The whole image, for a person to look at. Its longer side is at most `side`."""
    picture = _decode(file, side)
    picture.thumbnail((side, side))
    return picture


def why_unreadable(error: SamosaError) -> str:
    """The cause alone, of an error from this module."""
    return reason_for(error.__cause__ or error)


def shorter_side(file: ImageFile) -> int:
    with _open(file) as image:
        return min(image.size)


def fit_pixels(pixels: np.ndarray, side: int) -> np.ndarray:
    """Brings RGB bytes to [side, side, 3], as `read_image` does."""
    return pixels if pixels.shape[:2] == (side, side) else _fit(Image.fromarray(pixels), side)


def _decode(file: ImageFile, least_side: int) -> Image.Image:
    with _open(file) as image:
        image.draft(None, (least_side, least_side))  # lets JPEG skip detail that would be lost
        image.load()
        return _to_rgb(_upright(image))


@contextlib.contextmanager
def _open(file: ImageFile) -> Iterator[Image.Image]:
    name, stream = (file.name, io.BytesIO(file.data)) if isinstance(file, Packed) else (file, file)
    with reading(name, "Replace it with a sound JPEG or PNG, or remove it."):
        try:
            with Image.open(stream, formats=_formats()) as image:
                yield image
        except UnidentifiedImageError:
            raise ValueError("it is empty, damaged or in a format that Pillow lacks") from None


@functools.cache
def _formats() -> list[str]:
    """HEIC and all that Pillow reads but EPS, which it would run as a program."""
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.preinit()
    Image.init()
    return [name for name in Image.ID if name != "EPS"]


def _upright(image: Image.Image) -> Image.Image:
    # `ImageOps.exif_transpose` also rewrites the EXIF block, and fails on any bad tag in it.
    try:
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # a viewer shows the pixels whatever is wrong with the metadata
        return image
    return image if turn is None else image.transpose(turn)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255, not scale them
        white = 1 if image.mode == "F" else 65535
        levels = np.asarray(image, np.float32) / white
        if not 0 <= levels.min() <= levels.max() <= 1:
            raise ValueError(f"its values do not lie between 0 and {white}")
        image = Image.fromarray(np.rint(levels * 255).astype(np.uint8))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _fit(image: Image.Image, side: int) -> np.ndarray:
    """Resizes the shorter side to `side` and keeps the centre."""
    if image.size != (side, side):
        image = ImageOps.fit(image, (side, side), Image.Resampling.BICUBIC)
    return np.asarray(image)
