"""The SAMOSA paper's accuracies, for runs that follow its protocol.

published.csv holds facts from the tables of "SAMOSA: Sharpness Aware Minimization for Open Set
Active learning", in percent. Its last column names the table, or the section of the appendix.
"""

import csv
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from samosa_jax.config_files import load_config
from samosa_jax.report.settings import DIGESTS, NATIVE_SIDES, settings_of
from samosa_jax.strategies import STRATEGIES

CREDIT = "“SAMOSA: Sharpness Aware Minimization for Open Set Active learning”"

# Where the authors' code departs from our defaults. docs/methods.md has our reading of it.
AUTHORS_OPTIONS: dict[str, dict[str, Any]] = {
    "lfosa": {"width": 64},
    "confidence": {"by": "logit"},
    "learning_loss": {"detach_at": 0.2},
}
# Under the paper's other settings, these change its accuracy by rounding at most.
_HARMLESS = (*DIGESTS, "train.precision", "train.average", "train.snapshots", "model.frozen_stages")


class Published(NamedTuple):
    accuracy: float
    deviation: float | None
    table: str


def published(settings: Mapping[str, Any]) -> dict[int, Published]:
    """By round. Empty unless every setting that affects the result is the paper's."""
    return {} if departures(settings) else _cells().get(_cell(settings), {})


def departures(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The paper's value of each setting that differs, if it has this task and strategy at all."""
    if (cell := _cell(settings)) not in _cells():
        return {}
    ours, theirs = _spelt_out(settings), _spelt_out(_protocol(*cell))
    return {
        name: value
        for name, value in theirs.items()
        if ours.get(name) != value and not name.startswith(_HARMLESS)
    }


def _cell(settings: Mapping[str, Any]) -> tuple[str, float, str, float]:
    return (
        settings["data.name"].removeprefix("tfds:"),
        settings["data.known_fraction"],
        settings["strategy.name"],
        settings["data.label_noise"],
    )


@functools.cache
def _protocol(data: str, known_fraction: float, strategy: str, noise: float) -> dict[str, Any]:
    options = {"name": strategy} | AUTHORS_OPTIONS.get(strategy, {})
    overrides = {f"strategy.{name}": value for name, value in options.items()}
    overrides |= {"data.known_fraction": known_fraction, "data.label_noise": noise}
    return settings_of(load_config(data, overrides))


def _spelt_out(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With the values that a None stands for."""
    data = _cell(settings)[0]
    side = settings["data.image_size"] or NATIVE_SIDES[data]
    readouts = STRATEGIES[settings["strategy.name"]]().readouts().values()
    detects = any(readout.network.open_set for readout in readouts)
    meant = {
        "data.image_size": side,
        "model.input_size": side,
        "strategy.width": (detects and settings["model.detector_width"]) or settings["model.width"],
        "strategy.csi_epochs": settings["train.epochs"] // 3,
    }
    values = {name: meant.get(name) if value is None else value for name, value in settings.items()}
    del values["model.detector_width"]  # strategy.width now says what it came to
    return values | {"data.name": data}


@functools.cache
def _cells() -> dict[tuple[str, float, str, float], dict[int, Published]]:
    cells: dict[tuple[str, float, str, float], dict[int, Published]] = {}
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            cell = (
                row["dataset"],
                float(row["known_fraction"]),
                row["strategy"],
                float(row["label_noise"]),
            )
            deviation = float(row["std"]) if row["std"] else None
            number = Published(float(row["accuracy"]), deviation, row["table"])
            cells.setdefault(cell, {})[int(row["queries"])] = number
    return cells
