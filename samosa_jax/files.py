"""Where the cache lives, and how a file is replaced without a moment of being half written."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from samosa_jax.errors import SamosaError


def cache_dir() -> Path:
    """Holds downloads, decoded images and compiled programs. All of it can be made again."""
    return Path(os.environ.get("SAMOSA_CACHE") or platformdirs.user_cache_dir("samosa_jax"))


def write_atomically(path: Path, text: str) -> None:
    """Leaves the old text or the new one, whenever the process dies or the disk fills."""
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def check_vacant(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise SamosaError(
            f"{folder} exists and is not an empty folder. Choose another, or move it."
        )


@contextlib.contextmanager
def building_folder(folder: Path) -> Iterator[Path]:
    """Gives a draft to fill. `folder` appears whole or not at all, and replaces nothing."""
    check_vacant(folder)
    folder = folder.resolve()
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)  # left by a kill
    draft.mkdir(parents=True)
    try:
        yield draft
        with contextlib.suppress(FileNotFoundError):
            folder.rmdir()
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
