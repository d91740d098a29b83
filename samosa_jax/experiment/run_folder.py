"""What a run keeps on disk. docs/runs.md describes the format."""

import contextlib
import dataclasses
import importlib.metadata
import json
import logging
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

import jax

from samosa_jax import __version__
from samosa_jax.config import Config
from samosa_jax.data.bit_depth import Levels
from samosa_jax.errors import SamosaError, explained
from samosa_jax.files import check_version, locked, write_atomically
from samosa_jax.training import hosts

FORMAT_VERSION = 2
_SINCE_VERSION_2 = ("code_digest", "encoder_digest", "test_overlap", "backbone_digest", "levels")
_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclasses.dataclass(frozen=True)
class Round:
    """A line of rounds.jsonl. Counts and accuracies are from before its query, the rest after."""

    round: int
    known: int
    unknown: int
    accuracy: float | None
    averaged_accuracy: float | None
    picked: list[int]
    precision: float | None
    recall: float | None
    seconds: float
    diverged: dict[str, float] = dataclasses.field(default_factory=dict)  # peak loss by network
    scores: list[float | None] = dataclasses.field(default_factory=list)  # the picks'
    class_accuracy: list[float | None] | None = None
    auroc: float | None = None  # the detector's
    has_state: bool = False  # whether the strategy left a state, which the next query needs


@dataclasses.dataclass(frozen=True)
class RunMetadata:
    """What config.json says of a run."""

    config: Config
    classes: tuple[str, ...]  # the known ones, in the order of the target's outputs
    data_digest: str
    precision: str  # what train.precision meant where the run started; a resume keeps it
    code_digest: str | None = None  # of a user's own code; format version 1 has none
    encoder_digest: str | None = None
    test_overlap: float = 0.0  # the share of the test images that are also training images
    backbone_digest: str | None = None
    levels: Levels = dataclasses.field(default_factory=dict)  # of images of more than 8 bits

    def resolved_config(self) -> Config:
        train = self.config.train.model_copy(update={"precision": self.precision})
        return self.config.model_copy(update={"train": train})


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Shuts out other writers. A host that does not enter it makes no folder."""
        self.path.mkdir(parents=True, exist_ok=True)
        remedy = "Wait for it, stop it, or choose another --workdir."
        with locked(self.path / ".lock", f"Another process is running in {self.path}. {remedy}"):
            yield

    def holds_work(self) -> bool:
        return any((self.path / name).exists() for name in ("rounds.jsonl", "checkpoints"))

    def read_metadata(self) -> RunMetadata | None:
        """None for a run that has not started."""
        path = self.path / "config.json"
        if not path.exists():
            if self.holds_work():
                raise SamosaError(
                    f"{self.path} holds results or checkpoints but no config.json. "
                    "Restore that file, or choose another --workdir."
                )
            return None
        with _reading(path):
            stored = json.loads(path.read_text("utf-8"))
            check_version(path, stored["format_version"], FORMAT_VERSION)
            config = Config.parse({name: stored[name] for name in Config.model_fields})
            classes = tuple(stored["classes"])
            later = {key: stored[key] for key in _SINCE_VERSION_2 if key in stored}
            return RunMetadata(config, classes, stored["data_digest"], stored["precision"], **later)

    def adopt_code(self, code_digest: str | None) -> None:
        """Gives a run that recorded no digest this one, so that later edits are noticed."""
        if code_digest and (stored := self.read_metadata()) and not stored.code_digest:
            logging.getLogger(__name__).warning(
                f"The run in {self.path} did not record your own code, which is taken to be "
                "as it is now. If you have edited it since, move that folder away."
            )
            path = self.path / "config.json"
            values = json.loads(path.read_text("utf-8")) | {"code_digest": code_digest}
            write_atomically(path, json.dumps(values, indent=2) + "\n")

    def write_metadata(self, metadata: RunMetadata, devices: list[jax.Device]) -> None:
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        stored = {
            "format_version": FORMAT_VERSION,
            **metadata.config.model_dump(mode="json"),
            "classes": metadata.classes,
            "data_digest": metadata.data_digest,
            "precision": metadata.precision,
            **{key: getattr(metadata, key) for key in _SINCE_VERSION_2},
            "versions": {
                "python": platform.python_version(),
                "samosa-jax": __version__,
                **versions,
            },
            "devices": [device.device_kind for device in devices],
        }
        write_atomically(self.path / "config.json", json.dumps(stored, indent=2) + "\n")

    def write_initial_rows(self, rows: list[int]) -> None:
        write_atomically(self.path / "initial.json", json.dumps(rows) + "\n")

    def read_rounds(self) -> list[Round]:
        path = self.path / "rounds.jsonl"
        if not path.exists():
            return []
        with _reading(path):
            lines = path.read_text("utf-8").splitlines()
            rounds = [Round(**json.loads(line)) for line in lines if line.strip()]
            if [each.round for each in rounds] != list(range(len(rounds))):
                raise ValueError("rounds are missing or out of order")
            return rounds

    def write_rounds(self, rounds: list[Round]) -> None:
        """The moment at which a round counts as done."""
        lines = (json.dumps(vars(each)) + "\n" for each in rounds)
        if hosts.is_first():
            write_atomically(self.path / "rounds.jsonl", "".join(lines))

    def checkpoints(self, round_index: int) -> Path:
        return self.path / "checkpoints" / f"round-{round_index:03}"

    def remove_checkpoints(self, keep: set[Path]) -> None:
        """`keep` may name single checkpoints and whole rounds."""
        if not hosts.is_first():
            return
        for folder in set(self.path.glob("checkpoints/round-*/")) - keep:
            contents = set(folder.glob("*/"))
            for path in contents - keep if contents & keep else [folder]:
                shutil.rmtree(path)


def _reading(path: Path) -> contextlib.AbstractContextManager:
    return explained(
        f"{path} is damaged, or is not a run's", "Restore it, or choose another --workdir."
    )
