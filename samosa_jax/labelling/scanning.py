"""Finds the images below a folder, and names each by its content."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from samosa_jax.data.damage import reason_for
from samosa_jax.data.listing import is_hidden, is_image
from samosa_jax.data.parallel import batches, map_in_order
from samosa_jax.data.progress import progress
from samosa_jax.errors import SamosaError
from samosa_jax.labelling.ledger import FILE_NAME, File
from samosa_jax.labelling.vocabulary import content_id
from samosa_jax.spreadsheet import printable

MOST_IMAGES = 1_000_000


class Scan(NamedTuple):
    files: list[File]  # sorted by path
    unusable: dict[str, str]  # the reason, by path

    def paths(self) -> dict[str, str]:
        """By id. Of exact duplicates, the first stands for all."""
        return {each.id: each.path for each in reversed(self.files)}

    def unusable_with(self, unreadable: Mapping[str, str]) -> dict[str, str]:
        """Adds the files whose ids are `unreadable`."""
        damaged = {path: unreadable[id] for path, id, _ in self.files if id in unreadable}
        return dict(sorted((self.unusable | damaged).items()))


def scan(
    folder: Path,
    seen: Iterable[File] = (),
    remember: Callable[[list[File]], None] = lambda files: None,
    identify: Callable[[Path], str] = content_id,
) -> Scan:
    """Reads only the files that differ from those `seen`, and hands them to `remember` in parts."""
    if not folder.is_dir():
        raise SamosaError(f"{folder} is not a folder.")
    unusable: dict[str, str] = {}
    stamps = dict(itertools.islice(_walk(str(folder), "", (), unusable), MOST_IMAGES + 1))
    if len(stamps) > MOST_IMAGES:
        raise SamosaError(f"{folder} holds more than {MOST_IMAGES:,} images, which is the limit.")
    files = [each for each in seen if stamps.get(each.path) == each.stamp]
    new = sorted(stamps.keys() - {each.path for each in files})

    def read(paths: list[str]) -> list[File]:
        found = []
        for path in paths:
            try:
                found.append(File(path, identify(folder / path), stamps[path]))
            except OSError as error:
                unusable[path] = reason_for(error)
        return found

    with progress("Reading files") as report:
        for found in map_in_order(read, batches(new, 1024)):
            remember(found)
            files += found
            report(len(files), len(stamps))
    return Scan(sorted(files), unusable)


def holds_images(folder: Path) -> bool:
    return folder.is_dir() and any(_walk(str(folder), "", (), {}))


def _walk(
    folder: str, prefix: str, above: tuple[str, ...], unusable: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """Each image's path and stamp. Follows links, but not in a circle, nor into a project."""
    if (real := os.path.realpath(folder)) in above or (prefix and Path(folder, FILE_NAME).exists()):
        return
    for entry in list(os.scandir(folder)):
        path = prefix + entry.name
        try:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry.path, f"{path}/", (*above, real), unusable)
            elif S_ISREG((stat := entry.stat()).st_mode) and is_image(entry.path):
                path.encode()
                # Copying keeps the time of a file's content, but not that of its entry.
                yield path, f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        except OSError as error:
            unusable[printable(path)] = reason_for(error)
        except UnicodeEncodeError:
            unusable[printable(path)] = "its name is not Unicode"
