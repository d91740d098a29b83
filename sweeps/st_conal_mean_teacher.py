"""The ST-CoNAL paper's Figure 5: a target that also learns from the pool. 42 runs.

    samosa sweep st_conal_mean_teacher

The paper reports 4.87 and 6.66 points above random picks after the last query.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import ST_CONAL_RIVALS, ST_CONAL_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        ST_CONAL_SEEDS,
        {"train.mean_teacher": True},
        vary("config", ["st_conal_cifar10", "st_conal_cifar100"]),
        ST_CONAL_RIVALS,
    )
