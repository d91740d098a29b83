"""Turns a parser's failure into a message that names the file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from samosa_jax.errors import SamosaError

RESTORE = "Restore it from a whole copy, or set data.dir to an empty folder to download one."


@contextlib.contextmanager
def reading(file: str | Path, remedy: str = RESTORE) -> Iterator[None]:
    """Blames `file` for any failure in the block: parsers raise all sorts on damaged input."""
    try:
        yield
    except SamosaError:
        raise
    except Exception as error:
        raise SamosaError(f"Cannot read {file}: {reason_for(error)}.\n{remedy}") from error


def reason_for(error: BaseException) -> str:
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).strip(". \n")
