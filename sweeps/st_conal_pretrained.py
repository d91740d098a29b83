"""The ST-CoNAL paper's Figure 3: Caltech-256 and Tiny ImageNet. 42 runs.

    samosa sweep st_conal_pretrained

The paper reports 3.92 and 1.92 points above random picks after the last query.
"""

from samosa_jax.sweep import grid, vary
from samosa_jax.sweep.papers import ST_CONAL_RIVALS, ST_CONAL_SEEDS


def get_sweep() -> list[dict]:
    return grid(
        ST_CONAL_SEEDS,
        vary("config", ["st_conal_caltech256", "st_conal_tinyimagenet"]),
        ST_CONAL_RIVALS,
    )
