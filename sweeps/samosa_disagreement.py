"""The SAMOSA paper's Table 3, in section A.9: is it only an ensemble's effect? 24 runs.

    samosa sweep samosa_disagreement

We add the control that the paper lacks: SAMOSA's own score between two SGD networks.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import SAMOSA_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        SAMOSA_SEEDS,
        {"data.known_fraction": 0.4},
        vary("config", ["cifar10", "cifar100"]),
        [*vary("strategy.name", ["samosa", "disagreement"]), {"strategy.rho": 0.0}],
    )
