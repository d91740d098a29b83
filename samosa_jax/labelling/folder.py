"""A project's folder while one command has it to itself."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import filelock

from samosa_jax.errors import SamosaError
from samosa_jax.labelling.ledger import FILE_NAME, File, Ledger
from samosa_jax.labelling.scanning import Scan, scan
from samosa_jax.labelling.vocabulary import content_id
from samosa_jax.spreadsheet import write_table

UNUSABLE = "unusable.csv"


class ProjectFolder:
    def __init__(self, path: Path, ledger: Ledger) -> None:
        self.path, self.ledger, self.settings = path, ledger, ledger.settings()
        self.encoder, self.features = path / "encoder", path / "features"
        self.checkpoints = path / "checkpoints"
        self._edits = ledger.edits()

    @staticmethod
    @contextlib.contextmanager
    def open(path: Path) -> Iterator["ProjectFolder"]:
        if not (path / FILE_NAME).is_file():
            raise SamosaError(f"{path} is not a labelling project. `samosa init` makes one.")
        with locked(path), Ledger.open(path) as ledger:
            yield ProjectFolder(path, ledger)

    @functools.cached_property
    def images(self) -> Path:
        """Where they were, unless they have moved or been copied along with the project."""
        absolute, *relative = ((self.path / each).resolve() for each in self.settings["images"])
        if relative != [absolute]:
            files = self.ledger.files()
            for folder in relative:
                if any(self._is_at(folder, each) for each in files[:: len(files) // 20 + 1]):
                    self.ledger.set_settings({"images": ways_to(folder, self.path)})
                    return folder
        return absolute

    def identify(self, file: Path) -> str:
        found = content_id(file)
        return self._edits.get(found, found)

    def _is_at(self, folder: Path, file: File) -> bool:
        return (folder / file.path).is_file() and self.identify(folder / file.path) == file.id

    def keep_ids(self, edits: Mapping[str, str]) -> None:
        """From now on, files with the first ids count as the second."""
        self.ledger.add_edits(edits)
        self._edits |= edits
        files = [each._replace(id=edits.get(each.id, each.id)) for each in self.scan.files]
        self.scan = self.scan._replace(files=files)

    @functools.cached_property
    def scan(self) -> Scan:
        """While the images are out of reach, they count as they were last seen."""
        seen, found = self.ledger.files(), None
        if self.images.is_dir():
            found = scan(self.images, seen, self.ledger.update_files, self.identify)
        if not found or not found.files:
            return Scan(seen, {str(self.images): "it is missing or empty; see `samosa relocate`"})
        self.ledger.update_files([], {f.path for f in seen} - {f.path for f in found.files})
        return found

    def require_images(self) -> None:
        if str(self.images) in self.scan.unusable:
            raise SamosaError(
                f"There are no images in {self.images}. If they have moved, run\n"
                "  samosa relocate PROJECT --images=DIR"
            )

    def examples(self) -> dict[str, Path]:
        """Labelled images from outside the images folder, by id."""
        return {file.stem: file for file in self.path.glob("examples/img*")}

    def keep_example(self, id: str, file: Path) -> None:
        draft = self.path / "examples" / ".draft"
        draft.parent.mkdir(exist_ok=True)
        shutil.copyfile(file, draft)
        draft.replace(draft.with_name(id + file.suffix))

    def query(self, number: int) -> Path:
        return self.path / "queries" / f"{number:03}"

    def next_query_number(self) -> int:
        """A kill can leave a folder that the ledger lacks. Someone may be filling that in too."""
        number = max(self.ledger.strategies(), default=0) + 1
        while self.query(number).exists():
            number += 1
        return number

    def list_unusable(self, reasons: Mapping[str, str]) -> None:
        if reasons:
            write_table(self.path / UNUSABLE, ("path", "reason"), reasons.items())
        else:
            (self.path / UNUSABLE).unlink(missing_ok=True)


def ways_to(images: Path, project: Path) -> list[str]:
    """The absolute path, and the one from the project if there is one."""
    images, project = images.resolve(), project.resolve()
    relative = [os.path.relpath(images, project)] if images.drive == project.drive else []
    return [str(images), *relative]


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system drops the lock however this process ends."""
    try:
        held = filelock.FileLock(path / ".lock").acquire(timeout=1)
    except filelock.Timeout:
        raise SamosaError(f"Another command is using {path}. Wait for it, or stop it.") from None
    with held:
        yield
