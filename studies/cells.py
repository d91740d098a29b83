"""Published cells after five queries, at both widths, and the fast recipe on one of them."""

from samosa_jax.sweep import grid, vary

STRATEGY, KNOWN = "strategy.name", "data.known_fraction"
FAST_AND_LONG = {"train.recipe": "fast", "train.epochs": 300, "train.selector_share": 0.1}


def get_sweep() -> list[dict]:
    narrow = [
        {STRATEGY: "samosa", KNOWN: 0.2},
        *grid({STRATEGY: "random"}, vary(KNOWN, [0.2, 0.3, 0.4])),
        *grid(FAST_AND_LONG | {KNOWN: 0.2}, vary(STRATEGY, ["herding", "random"])),
    ]
    arms = [
        *grid({"config": "cifar100", STRATEGY: "random"}, vary(KNOWN, [0.4, 0.3, 0.2])),
        *grid({"config": "cifar100_narrow"}, narrow),
        *grid({"config": "cifar10", STRATEGY: "random", KNOWN: 0.2}, [{}, {"model.width": 16}]),
    ]
    return grid({"query.rounds": 5, "eval.rounds": (5,)}, arms, vary("seed", [1, 15, 42]))
