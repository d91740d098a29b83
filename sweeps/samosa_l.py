"""The SAMOSA-L rows of the SAMOSA paper's Tables 7 to 9 and Figures 16 to 18. 72 runs.

    samosa sweep samosa_l

SAMOSA runs beside it. The other rows are those of samosa_table1.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import KNOWN_FRACTIONS, SAMOSA_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        SAMOSA_SEEDS,
        vary("config", ["cifar10", "cifar100", "tinyimagenet"]),
        KNOWN_FRACTIONS,
        vary("strategy.name", ["samosa_l", "samosa"]),
    )
