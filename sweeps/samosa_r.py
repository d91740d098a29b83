"""The SAMOSA paper's section A.8: random unknowns in place of the picked ones. 16 runs.

    samosa sweep samosa_r

SAMOSA-R reads the pool's labels, so it is a diagnostic.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import SAMOSA_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        SAMOSA_SEEDS,
        {"data.known_fraction": 0.4},
        vary("config", ["cifar10", "cifar100"]),
        vary("strategy.name", ["samosa", "samosa_r"]),
    )
