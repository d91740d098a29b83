"""One query, from trained networks to picked rows. The same whoever answers it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samosa_jax.data.augment import NO_AUGMENTATION
from samosa_jax.errors import SamosaError
from samosa_jax.seeds import Seed
from samosa_jax.strategies.base import Arrays, History, Strategy
from samosa_jax.training.checkpoints import Checkpoints
from samosa_jax.training.engine import Engine
from samosa_jax.training.networks import Readout
from samosa_jax.training.predict import Predictor, View, predict
from samosa_jax.training.progress import Report, ignore


class Query(NamedTuple):
    rows: np.ndarray  # best first
    state: Arrays | None


def make_query(
    strategy: Strategy,
    engine: Engine,
    trained: Mapping[Readout, Predictor],
    pool: np.ndarray,
    history: History,
    state: Arrays | None,
    seed: Seed,
    checkpoints: Checkpoints | None = None,
    report: Report = ignore,
) -> Query:
    """Picks as many of the rows in `pool`, which must not be empty, as the budget allows."""
    config = engine.config
    candidates = (seed / "candidates").rng().permutation(pool)[: config.query.candidates]
    outputs = {}
    if readouts := strategy.readouts():
        in_order, positions = np.unique(candidates, return_inverse=True)  # kinder to a disk
        augmentation = config.augment if strategy.augments_candidates() else NO_AUGMENTATION
        summaries = predict(
            {name: trained[readout] for name, readout in readouts.items()},
            strategy.summarize,
            engine.feed,
            in_order,
            view=View(augmentation, seed / "view"),
            batch_size=config.runtime.scoring_batch,
            checkpoints=checkpoints,
            report=report,
        )
        outputs = {name: values[positions] for name, values in summaries.items()}
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            raise SamosaError(
                f"Some candidates' {name!r} is not finite, so they cannot be ranked. If training "
                "was close to diverging, start a new run with a lower train.learning_rate."
            )

    budget = min(config.query.budget, len(candidates))
    selection = strategy.select(outputs, history, state, (seed / "select").key(), budget)
    picks = np.asarray(selection.picks)
    if len(picks) != budget or len(np.intersect1d(picks, np.arange(len(candidates)))) != budget:
        raise SamosaError(
            f"{type(strategy).__name__}.select must return {budget} distinct positions below "
            f"{len(candidates)}, but it returned {picks}."
        )
    return Query(candidates[picks], selection.state)
