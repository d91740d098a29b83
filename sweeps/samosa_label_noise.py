"""The SAMOSA paper's Table 2: 5% of the answers are wrong. 72 runs.

    samosa sweep samosa_label_noise

The paper gives no deviations for this table. We take the seeds of its others.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import KNOWN_FRACTIONS, SAMOSA_SEEDS, as_published


def get_sweep() -> list[dict]:
    return grid(
        SAMOSA_SEEDS,
        {"data.label_noise": 0.05},
        vary("config", ["cifar10", "cifar100"]),
        KNOWN_FRACTIONS,
        as_published("samosa", "eoal", "lfosa"),
    )
