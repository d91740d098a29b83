"""What ST-CoNAL's sharpening, teacher and number of students are worth. 42 runs.

    samosa sweep st_conal_ablations

These ablations are our own choice, and have no published numbers to go beside them.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import ST_CONAL_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        ST_CONAL_SEEDS,
        vary("config", ["st_conal_cifar10", "st_conal_cifar100"]),
        [
            *vary("strategy.name", ["st_conal", "random", "entropy"]),
            {"strategy.temperature": 1.0},
            {"strategy.skip_first": False},
            *vary("train.snapshots", [3, 9]),
        ],
    )
