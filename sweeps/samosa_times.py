"""The SAMOSA paper's Table 4: the time that four strategies take on CIFAR-100. 12 runs.

    samosa sweep samosa_times

Give each run a device to itself, and start with an empty cache: MQNet's runs share their CSI
network through it, so only the first pays for that.
"""

from samosa_jax.sweep import grid
from samosa_jax.sweep.papers import KNOWN_FRACTIONS, SAMOSA_SEEDS, as_published


def get_sweep() -> list[dict]:
    return grid(
        SAMOSA_SEEDS[0],
        {"config": "cifar100"},
        KNOWN_FRACTIONS,
        as_published("samosa", "eoal", "lfosa", "mqnet"),
    )
