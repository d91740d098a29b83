"""The published cells that a CPU can afford: five queries, at the full protocol."""

from samosa_jax.sweep import grid, vary


def get_sweep() -> list[dict]:
    five_queries = {"strategy.name": "random", "query.rounds": 5, "eval.rounds": (5,)}
    cells = [
        {"config": "cifar10", "data.known_fraction": 0.2},
        {"config": "cifar100", "data.known_fraction": 0.3},
    ]
    fast = cells[1] | {"train.recipe": "fast", "seed": 1}
    samosa = {
        "config": "cifar100",
        "data.known_fraction": 0.2,
        "strategy.name": "samosa",
        "seed": 1,
    }
    return grid(five_queries, [*grid(cells, vary("seed", [1, 15, 42])), fast, samosa])
