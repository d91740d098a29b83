"""Finds a published data set on disk, or downloads its archive."""

import dataclasses
import hashlib
from collections.abc import Iterable
from pathlib import Path

import filelock

from samosa_jax.errors import SamosaError
from samosa_jax.files import cache_dir
from samosa_jax.progress import progress_bar


@dataclasses.dataclass(frozen=True)
class Download:
    url: str
    checksum: str  # "ALGORITHM:HEX"


DOWNLOADS = {
    "cifar-10-binary.tar.gz": Download(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
    ),
    "cifar-100-binary.tar.gz": Download(
        "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
        "sha256:58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
    ),
    "tiny-imagenet-200.zip": Download(
        "http://cs231n.stanford.edu/tiny-imagenet-200.zip",
        "md5:90528d7ca1a48142e341f4ef8d21d0de",
    ),
    "256_ObjectCategories.tar": Download(
        "https://data.caltech.edu/records/nyy15-4j048/files/256_ObjectCategories.tar",
        "md5:67b4f42ca05d46448c6bb8ecd2220f6d",
    ),
}


def locate(
    directory: Path | None,
    *,
    folders: Iterable[str],
    marker_files: Iterable[str],
    archives: list[str],
) -> Path:
    """The data set's extracted folder or archive. If there is none, downloads `archives[0]`.

    Args:
        directory: The archive, the extracted folder, or the parent of either.
        folders: The names that the extracted folder may have.
        marker_files: Files of which any one shows that `directory` is the extracted folder.
        archives: The names that the archive may have.
    """
    directory = directory or cache_dir() / "downloads"
    if directory.is_file() or any((directory / name).is_file() for name in marker_files):
        return directory
    for name in (*folders, *archives):
        if (directory / name).exists():
            return directory / name
    if directory.name.endswith((".zip", ".tar", ".tar.gz", ".tgz")):
        raise SamosaError(
            f"data.dir names the archive {directory}, which does not exist.\n"
            "Correct the path, or name a folder to download into."
        )
    archive = directory / archives[0]
    _fetch(DOWNLOADS[archive.name], archive)
    return archive


def _fetch(download: Download, archive: Path) -> None:
    try:
        archive.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(archive.with_name(f".{archive.name}.lock")):
            if not archive.exists():  # another job may have fetched it while this one waited
                _fetch_checked(download, archive)
    except OSError as error:  # network errors are among these
        raise SamosaError(
            f"Cannot download {download.url}: {error}\n"
            f"The same command goes on from there. Or fetch it by hand, and save it as {archive}\n"
            "If you already have the data, set data.dir to its folder."
        ) from error


def _fetch_checked(download: Download, archive: Path) -> None:
    from samosa_jax.data.transfer import complete  # requests is slow to import

    part = archive.with_name(f".{archive.name}.part")
    algorithm, expected = download.checksum.split(":")
    with progress_bar(f"Downloading {archive.name}") as report:
        complete(part, download.url, report)
    with part.open("rb") as file:
        checksum, size = hashlib.file_digest(file, algorithm).hexdigest(), file.tell()
    if checksum != expected:
        part.unlink()
        raise OSError(
            f"the {size:,} bytes that arrived have the wrong checksum, and were discarded"
        )
    part.rename(archive)
