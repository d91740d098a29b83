"""Ways to choose a query, one file for each method."""

from samosa_jax.config import StrategyConfig
from samosa_jax.errors import SamosaError
from samosa_jax.strategies.base import History, Selection, Strategy
from samosa_jax.strategies.random import Random
from samosa_jax.strategies.samosa import Samosa, SamosaL
from samosa_jax.strategies.st_conal import StConal

STRATEGIES: dict[str, type[Strategy]] = {
    "samosa": Samosa,
    "samosa_l": SamosaL,
    "st_conal": StConal,
    "random": Random,
}


def make_strategy(config: StrategyConfig) -> Strategy:
    if config.name not in STRATEGIES:
        raise SamosaError(
            f"strategy.name = {config.name!r} is not a strategy. "
            f"The strategies: {', '.join(STRATEGIES)}."
        )
    return STRATEGIES[config.name].parse(config.model_extra or {}, prefix="strategy.")


__all__ = [
    "STRATEGIES",
    "History",
    "Random",
    "Samosa",
    "SamosaL",
    "Selection",
    "StConal",
    "Strategy",
    "make_strategy",
]
