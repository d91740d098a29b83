"""The SAMOSA paper's Figure 5: ten windows over the scores. 40 runs.

    samosa sweep samosa_buckets

The paper finds that accuracy rises with the bucket, while precision and recall fall.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import SAMOSA_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        SAMOSA_SEEDS,
        {"config": "cifar10", "data.known_fraction": 0.4, "strategy.name": "samosa_bucket"},
        vary("strategy.bucket", range(1, 11)),
    )
