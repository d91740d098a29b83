"""How long runs will take: the forecast of their work, at the pace of a few timed steps."""

import functools
import heapq
import time
from collections.abc import Sequence

import numpy as np

from samosa_jax.config import Config
from samosa_jax.experiment.workload import PASSES_PER_STEP, forecast
from samosa_jax.seeds import Seed
from samosa_jax.sweep.folder import Standing, set_up
from samosa_jax.training.engine import Engine
from samosa_jax.training.fit import Job, fit
from samosa_jax.training.networks import Network
from samosa_jax.training.timetable import Examples, Timetable

_TIMED_SECONDS = 1.0


def estimate(standings: Sequence[Standing]) -> list[float]:
    """The seconds that each run has left, on this process's devices."""
    seconds = []
    for standing, setup in zip(standings, set_up(each.run for each in standings), strict=True):
        config, oracle = setup.agenda.config, setup.oracle
        # The forecast asks the engine for timetables alone, so it needs no images or weights.
        bare = config.model_copy(
            update={"model": config.model.model_copy(update={"pretrained": None})}
        )
        engine = Engine(bare, setup.dataset.train.images[:1], len(oracle.known))
        cost = functools.partial(_seconds_per_pass, _what_sets_the_pace(config))
        rounds = forecast(engine, oracle.initial, setup.pool_size, setup.agenda.readouts, cost)
        seconds.append(sum(sum(tasks.values()) for tasks in rounds[standing.rounds_done :]))
    return seconds


def span(seconds: Sequence[float], workers: int) -> float:
    """When the last worker ends, if each takes the next run as soon as it is free."""
    ends = [0.0] * workers
    for each in seconds:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends)


def _what_sets_the_pace(config: Config) -> str:
    """As JSON, which can key a cache."""
    return config.model_dump_json(
        include={
            "data": {"image_size", "mean", "std"},
            "train": {"batch_size", "precision"},
            "model": True,
            "augment": True,
            "runtime": True,
        }
    )


@functools.cache
def _seconds_per_pass(settings: str, width: int) -> float:
    config = Config.model_validate_json(settings)
    side, size = config.data.image_size, config.train.batch_size
    assert side
    engine = Engine(config, Seed("").rng().integers(0, 256, (size, side, side, 3), np.uint8), 2)
    learner = engine.plain_learner(Network("pace", width=width))
    length = config.runtime.steps_per_dispatch or engine.devices.steps_per_dispatch

    def train(steps: int) -> float:
        examples = Examples(np.arange(size), np.arange(size) % 2)
        table = Timetable(examples, config.train, Seed("")).with_recipe(epochs=steps)
        started = time.perf_counter()
        fit([Job("pace", learner, table, engine.feed)], steps_per_dispatch=length)
        return time.perf_counter() - started

    train(length)  # compiles
    steps = length
    while (seconds := train(steps)) < _TIMED_SECONDS:
        steps *= 4
    return seconds / (steps * size * PASSES_PER_STEP)
