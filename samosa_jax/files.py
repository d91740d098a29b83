"""Where the cache lives, and how a file is replaced without a moment of being half written."""

import os
from pathlib import Path

import platformdirs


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
