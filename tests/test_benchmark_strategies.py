from types import SimpleNamespace

import numpy as np

from benchmarks import strategies
from samosa_jax.data import load_dataset


def test_the_thinned_data_keeps_each_class_and_its_pixels(tmp_path):
    rng = np.random.default_rng(0)
    split = SimpleNamespace(
        images=rng.integers(256, size=(100, 32, 32, 3), dtype=np.uint8), labels=np.arange(100) % 2
    )
    strategies.write_thinned(SimpleNamespace(classes=("a", "b"), train=split, test=split), tmp_path)
    thinned = load_dataset("cifar100", tmp_path)
    assert list(thinned.train.labels) == [0, 1, 0, 1]
    assert np.array_equal(thinned.train.images, split.images[[0, 1, 50, 51]])


def test_ratios_are_to_samosa_wherever_it_is_listed(monkeypatch):
    results = {"random": (2, 0), "vaal": "over 9", "samosa": (8, 1)}
    monkeypatch.setattr(
        strategies, "measure", lambda _, each, limit: results[each["strategy.name"]]
    )
    assert list(strategies.table("digits", {name: {} for name in results}, 9))[2:] == [
        "| `samosa` | 8.0 | 1.0 | 1.00 |",
        "| `random` | 2.0 | 0.0 | 0.25 |",
        "| `vaal` | over 9 |  |  |",
    ]


def test_a_run_that_fails_or_overruns_gives_no_time():
    assert strategies.measure("digits", {}, 0.01) == "over 0.01"
    assert "train.epochs" in strategies.measure("digits", {"train.epochs": 0}, 600)
