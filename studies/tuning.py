"""The fast recipe and its parts, on images held out of CIFAR-10's training set."""

from pathlib import Path

from samosa_jax.sweep import grid, vary


def get_sweep() -> list[dict]:
    parts = [{}, {"train.mixup": False}, {"train.label_smoothing": 0}]
    parts += vary("train.epochs", [75, 300])
    arms = [{"train.recipe": "plain"}, *grid({"train.recipe": "fast"}, parts)]
    task = {"config": Path(__file__).with_name("tuning_task.py")}
    return grid(task, arms, vary("seed", [1, 15, 42]))
