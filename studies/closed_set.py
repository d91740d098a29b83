"""The reduced closed-set study. Every run measures both its last weights and their late average."""

from samosa_jax.sweep import grid, vary


def get_sweep() -> list[dict]:
    arms = [
        {"strategy.name": "random"},
        {"strategy.name": "random", "train.epochs": 400},  # is the baseline trained long enough?
        {"strategy.name": "random", "train.learning_rate": 0.1, "train.decay": 1},  # the paper's
        *vary("strategy.name", ["entropy", "st_conal"]),
    ]
    picks_or_not = vary("strategy.name", ["random", "st_conal"])
    runs = grid(arms, vary("seed", [1, 15, 42])) + grid(vary("seed", range(2, 9)), picks_or_not)
    return grid({"config": "st_conal_cifar10_small", "eval.rounds": (2,)}, runs)
