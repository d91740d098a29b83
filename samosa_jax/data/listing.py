"""Lists the files below a folder, and tells which of them are meant as images."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

# Formats that Pillow lacks are here too, so that they are reported instead of skipped.
_IMAGE_SUFFIX = re.compile(
    r"\.(apng|avif|bmp|dds|dib|gif|ico|j2k|jfif|jp2|jpe|jpe?g|jpx|mpo|p[bgnp]m|pcx|png|psd|qoi"
    r"|tga|tiff?|webp"
    r"|arw|cr[23]|dcm|dng|eps|exr|hdr|hei[cf]|hif|jxl|jxr|nef|orf|pef|raf|raw|rw2|svgz?|xcf)$",
    re.IGNORECASE,
)
_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|BM....\0{4}|RIFF....WEBP"
    rb"|....ftyp(avif|hei[cx]|mif1)",
    re.DOTALL,
)


def is_hidden(name: str) -> bool:
    """Also true of the folders that macOS and Synology fill with metadata and thumbnails."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def visible_files(folder: str | Path) -> Iterator[str]:
    """Paths at any depth, sorted by name at each level. Links are followed."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from visible_files(entry.path)
        else:
            yield entry.path


def has_image_suffix(name: str) -> bool:
    return bool(_IMAGE_SUFFIX.search(name))


def is_image(path: str) -> bool:
    """Goes by the extension, or else by the first bytes: images from the web often have none."""
    if has_image_suffix(path):
        return True
    with Path(path).open("rb") as file:
        return bool(_IMAGE_SIGNATURE.match(file.read(16)))
