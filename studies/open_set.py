"""The reduced open-set study: strategies under the paper's recipe, and under the fast one."""

from samosa_jax.sweep import grid, vary

STRATEGY = "strategy.name"
FAST_AND_LONG = {"train.recipe": "fast", "train.epochs": 300, "train.selector_share": 0.1}


def get_sweep() -> list[dict]:
    sam_or_not = [{STRATEGY: "samosa"}, {STRATEGY: "samosa", "strategy.rho": 0}]
    arms = [
        {STRATEGY: "random"},
        {STRATEGY: "random", "train.epochs": 600},  # is the baseline trained long enough?
        *sam_or_not,
        {STRATEGY: "eoal"},
        {STRATEGY: "samosa_l"},
        *grid({"train.recipe": "fast"}, vary(STRATEGY, ["random", "samosa", "herding"])),
        *grid(FAST_AND_LONG, vary(STRATEGY, ["random", "herding"])),
    ]
    runs = grid(arms, vary("seed", [1, 15, 42])) + grid(vary("seed", range(2, 9)), sam_or_not)
    return grid({"config": "cifar100_small", "eval.rounds": (3,)}, runs)
