"""The ST-CoNAL paper's Figure 2: CIFAR-10 and CIFAR-100. 42 runs.

    samosa sweep st_conal_cifar

The paper reports 4.68 and 5.47 points above random picks after the last query.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import ST_CONAL_RIVALS, ST_CONAL_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        ST_CONAL_SEEDS,
        vary("config", ["st_conal_cifar10", "st_conal_cifar100"]),
        ST_CONAL_RIVALS,
    )
