"""Published cells after five queries, at the full protocol, and the fast recipe on one of them."""

from samosa_jax.sweep import grid, vary

STRATEGY, KNOWN = "strategy.name", "data.known_fraction"
FAST_AND_LONG = {"train.recipe": "fast", "train.epochs": 300, "train.selector_share": 0.1}


def get_sweep() -> list[dict]:
    arms = [
        {STRATEGY: "samosa", KNOWN: 0.2},
        *grid({STRATEGY: "random"}, vary("model.width", [64, 16]), vary(KNOWN, [0.4, 0.2])),
        *grid(FAST_AND_LONG | {KNOWN: 0.2}, vary(STRATEGY, ["herding", "random"])),
        {STRATEGY: "random", KNOWN: 0.3, "model.width": 64},
        {STRATEGY: "random", KNOWN: 0.2, "model.width": 64, "config": "cifar10"},
    ]
    five_queries = {"config": "cifar100", "query.rounds": 5, "eval.rounds": (5,)}
    return grid(five_queries, arms, vary("seed", [1, 15, 42]))
