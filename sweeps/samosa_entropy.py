"""The SAMOSA paper's section A.3 and Figure 6: SAMIS among images of high entropy. 16 runs.

    samosa sweep samosa_entropy

The paper shows only pictures of the picks. SAMOSA and entropy run beside its two variants.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import SAMOSA_SEEDS, as_published


def get_sweep() -> list[dict]:
    return grid(
        SAMOSA_SEEDS,
        {"config": "cifar10", "data.known_fraction": 0.3},
        grid({"strategy.name": "samosa_entropy"}, vary("strategy.lowest", [False, True]))
        + as_published("samosa", "entropy"),
    )
