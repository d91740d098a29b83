"""The ST-CoNAL paper's Figure 4: step-imbalanced and long-tailed CIFAR-10. 42 runs.

    samosa sweep st_conal_imbalance

The paper reports 9.2 and 15.41 points above random picks after the last query.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import ST_CONAL_RIVALS, ST_CONAL_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        ST_CONAL_SEEDS,
        {"config": "st_conal_cifar10"},
        vary("data.imbalance", ["step", "long_tail"]),
        ST_CONAL_RIVALS,
    )
