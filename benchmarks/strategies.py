"""Times a whole run of each strategy, through the command line.

    python -m benchmarks.strategies [--data=CIFAR_100_FOLDER] [--only vaal mqnet]

One table is for the digits preset. With `--data`, another is for cifar100_narrow at about
1/2,500 of its training: a 25th of the images, and three queries after 10 epochs in place of ten
after 300. Each strategy's training keeps about its share. Compiling and scoring shrink much less,
so the ratios overstate cheap strategies, and those that score many times, as CSSAL and BUAL do.

Each run has a process and an empty cache of its own, so that none gains from an earlier one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.worker import ROOT, last_line
from samosa_jax.data import Dataset, load_dataset
from samosa_jax.errors import SamosaError
from samosa_jax.experiment.stopwatch import read_times
from samosa_jax.strategies import STRATEGIES

BASELINE = "samosa"
THINNING = 25
# On average a query then finds 16% of the images labelled, against 17% in the full protocol.
SHORTENED = {"query.rounds": 3, "query.budget": 250, "train.epochs": 10}
# Work that would not shrink with the rest. CSI trains once, so it must shrink with the rounds too.
SHORTENED_OPTIONS = {
    "mqnet": {"strategy.csi_epochs": 1, "strategy.meta_epochs": 1},
    "bual": {"strategy.sample": 5000 // THINNING},
}


def write_thinned(dataset: Dataset, folder: Path) -> None:
    """Every `THINNING`th image of each class, in CIFAR-100's binary layout."""
    (folder / "fine_label_names.txt").write_text("\n".join(dataset.classes))
    for name, split in (("train", dataset.train), ("test", dataset.test)):
        rows = np.sort(np.argsort(split.labels, kind="stable")[::THINNING])
        pixels = split.images[rows].transpose(0, 3, 1, 2).reshape(len(rows), -1)
        records = np.column_stack([np.zeros_like(rows), split.labels[rows], pixels])
        records.astype(np.uint8).tofile(folder / f"{name}.bin")


def measure(preset: str, settings: dict, limit: float) -> tuple[float, float] | str:
    """The run's seconds and how many of them went on scoring, or why it has none."""
    with tempfile.TemporaryDirectory() as folder:
        workdir = Path(folder) / "run"
        flags = [f"--config={preset}", f"--workdir={workdir}"]
        flags += [f"--config.{name}={value}" for name, value in settings.items()]
        started = time.perf_counter()
        try:
            subprocess.run(
                [sys.executable, "-m", "samosa_jax.main", *flags],
                cwd=ROOT,
                env=os.environ | {"SAMOSA_CACHE": str(Path(folder) / "cache")},
                capture_output=True,
                text=True,
                timeout=limit,
                check=True,
            )
        except subprocess.TimeoutExpired:
            return f"over {limit:g}"
        except subprocess.CalledProcessError as error:
            return f"failed: {last_line(error.stderr) or f'status {error.returncode}'}"
        seconds = time.perf_counter() - started
        tasks = [task for each in read_times(workdir).values() for task in each.items()]
        return seconds, sum(spent for name, spent in tasks if name.startswith("scoring"))


def table(preset: str, runs: dict[str, dict], limit: float) -> Iterator[str]:
    """Markdown lines, each as soon as it is measured. `runs` gives each strategy's settings."""
    yield f"| strategy, on {preset} | seconds | of which scoring | ratio to `{BASELINE}` |"
    yield "| --- | --- | --- | --- |"
    baseline = None
    for name in sorted(runs, key=lambda name: name != BASELINE):
        result = measure(preset, {"strategy.name": name} | runs[name], limit)
        if isinstance(result, str):
            yield f"| `{name}` | {result} |  |  |"
            continue
        seconds, scoring = result
        if name == BASELINE:
            baseline = seconds
        ratio = f"{seconds / baseline:.2f}" if baseline else ""
        yield f"| `{name}` | {seconds:.1f} | {scoring:.1f} | {ratio} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.strategies",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=STRATEGIES,
        default=list(STRATEGIES),
        metavar="STRATEGY",
        help=f"ratios need {BASELINE} among them",
    )
    parser.add_argument("--data", type=Path, help="CIFAR-100, as data.dir takes it")
    parser.add_argument("--no-digits", action="store_true", help="leaves out the first table")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one run")
    options = parser.parse_args()
    if options.no_digits and not options.data:
        parser.error("--no-digits needs --data.")
    with tempfile.TemporaryDirectory() as folder:
        presets: dict[str, dict] = {}
        if not options.no_digits:
            presets["digits"] = {name: {} for name in options.only}
        if options.data:
            try:
                write_thinned(load_dataset("cifar100", options.data), Path(folder))
            except SamosaError as error:
                parser.error(str(error))
            presets["cifar100_narrow"] = {
                name: SHORTENED | SHORTENED_OPTIONS.get(name, {}) | {"data.dir": folder}
                for name in options.only
            }
        for preset, runs in presets.items():
            for line in table(preset, runs, options.limit):
                print(line, flush=True)
            print()


if __name__ == "__main__":
    main()
