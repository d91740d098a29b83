"""The SAMOSA paper's Table 1: 11 strategies on 9 tasks over 4 seeds, 372 runs.

    samosa sweep samosa_table1

Rounds 8 and 5 of the same runs are its Tables 5 and 6, and their curves its Figures 4, 7 and 8.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import KNOWN_FRACTIONS, SAMOSA_SEEDS, as_published


def get_sweep() -> list[dict]:
    everywhere = as_published(
        *("samosa", "eoal", "lfosa", "random", "badge"),
        *("coreset", "entropy", "confidence", "margin"),
    )
    on_cifar = as_published("learning_loss", "mqnet")  # the authors' did not end on Tiny ImageNet
    tasks = [
        *grid(vary("config", ["cifar10", "cifar100"]), KNOWN_FRACTIONS, everywhere + on_cifar),
        *grid({"config": "tinyimagenet"}, KNOWN_FRACTIONS, everywhere),
    ]
    return grid(SAMOSA_SEEDS, tasks)
