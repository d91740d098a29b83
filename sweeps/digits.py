"""SAMOSA beside entropy and random picks on the bundled digits: 9 runs, and no download.

samosa sweep digits
"""

from samosa_jax.sweep import grid, vary


def get_sweep() -> list[dict]:
    return grid(
        {"config": "digits", "query.rounds": 4, "query.budget": 30, "train.epochs": 15},
        vary("seed", [1, 2, 3]),
        vary("strategy.name", ["samosa", "entropy", "random"]),
    )
