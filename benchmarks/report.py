"""Times `samosa report` on a made-up sweep of the shape of the SAMOSA paper's Table 1.

    python -m benchmarks.report

Twelve strategies, nine tasks and four seeds give 432 runs, of 11 rounds and 1,500 picks a query.
The images, picks and accuracies are random numbers: only the time means anything.
"""

import argparse
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from samosa_jax import load_config
from samosa_jax.data import Dataset, cache
from samosa_jax.data.source import Contents, Rows, Source
from samosa_jax.experiment.pick_diagnostics import PickDiagnostics, diagnostics_path, evenly_spaced
from samosa_jax.experiment.run_folder import Round, RunFolder, RunMetadata
from samosa_jax.report.published import AUTHORS_OPTIONS
from samosa_jax.report.settings import NATIVE_SIDES

CLOSED_SET = ("random", "entropy", "margin", "confidence", "coreset", "badge", "learning_loss")
STRATEGIES = (*CLOSED_SET, "lfosa", "mqnet", "eoal", "samosa_l", "samosa")
FRACTIONS, SEEDS = (0.2, 0.3, 0.4), (1, 15, 42, 85)
IMAGES, CLASSES, KNOWN = 20_000, 100, 40


def make_images(rng: np.random.Generator) -> Dataset:
    def rows(count: int) -> Rows:
        images = rng.integers(0, 256, (count, 32, 32, 3), np.uint8)
        return Rows(count, zip(images, itertools.cycle(range(CLASSES)), strict=False))

    contents = Contents([f"class {i}" for i in range(CLASSES)], 32, rows(IMAGES), rows(CLASSES))
    return cache.load("made-up", Source(Path("/"), (), lambda side: contents), None)


def make_probe(path: Path, rng: np.random.Generator) -> None:
    centres, labels = rng.normal(size=(KNOWN + 1, 128)), rng.integers(0, KNOWN + 1, 1500)
    sample, labelled = evenly_spaced(1500, 200), rng.integers(0, KNOWN, 500)
    diagnostics = PickDiagnostics(
        labels=labels,
        predicted=rng.integers(0, KNOWN, 1500),
        entropy=rng.uniform(0, np.log(KNOWN), 1500),
        picked_features=rng.normal(centres[labels[sample]]).astype(np.float16),
        sample=sample,
        labelled_features=rng.normal(centres[labelled]).astype(np.float16),
        labelled_labels=labelled,
    )
    np.savez(path, **diagnostics._asdict())


def make_rounds(skill: float, rng: np.random.Generator) -> list[Round]:
    queries = [*rng.permutation(IMAGES)[:15_000].reshape(10, -1).tolist(), []]
    return [
        Round(
            round=index,
            known=1600 + 700 * index,
            unknown=800 * index,
            accuracy=0.4 + skill * np.log1p(index) / 8 + rng.normal(0, 0.005),
            averaged_accuracy=None,
            picked=picked,
            precision=0.6 * skill + rng.normal(0, 0.01) if picked else None,
            recall=0.08 + 0.05 * skill * (index + 1) if picked else None,
            seconds=130.0 + index,
        )
        for index, picked in enumerate(queries)
    ]


def make_sweep(root: Path) -> int:
    rng = np.random.default_rng(0)
    dataset, plan = make_images(rng), []
    make_probe(diagnostics := root / "probe.npz", rng)
    times = json.dumps({i: {"target": 30, "sgd": 80, "scoring": 10} for i in range(11)})
    for data, fraction, strategy, seed in itertools.product(
        NATIVE_SIDES, FRACTIONS, STRATEGIES, SEEDS
    ):
        options = {"name": strategy} | AUTHORS_OPTIONS.get(strategy, {})
        config = load_config(
            data,
            {"seed": seed, "data.known_fraction": fraction, "data.image_size": NATIVE_SIDES[data]}
            | {f"strategy.{name}": value for name, value in options.items()},
        )
        name = f"{data}-{fraction}/{strategy}-{seed}"
        plan.append({"folder": name, "config": config.model_dump(mode="json")})
        folder = RunFolder(root / name)
        with folder.writing():
            classes = dataset.classes[:KNOWN]
            folder.write_metadata(RunMetadata(config, classes, dataset.digest, "bfloat16"), [])
            folder.write_rounds(make_rounds(1 + STRATEGIES.index(strategy) / 40, rng))
        (folder.path / "times.json").write_text(times)
        diagnostics_path(folder.path, 0).parent.mkdir()
        for index in range(10):
            diagnostics_path(folder.path, index).symlink_to(diagnostics)
    (root / "sweep.json").write_text(json.dumps({"format_version": 1, "runs": plan}))
    return len(plan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a new folder to leave the sweep and report in")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        base = Path(keep or scratch).absolute()
        os.environ["SAMOSA_CACHE"] = str(base / "cache")
        (root := base / "made-up").mkdir(parents=True)
        count = make_sweep(root)
        command = "import sys; from samosa_jax.cli import main; sys.exit(main())"
        started = time.monotonic()
        subprocess.run([sys.executable, "-c", command, "report", str(root)], check=True)
        seconds, usage = time.monotonic() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        size = (root / "report.html").stat().st_size
    print(
        f"{count} runs: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU time, "
        f"and a page of {size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    main()
