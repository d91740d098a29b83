"""A forecast of the work that a run has left, for its time estimate."""

from collections.abc import Callable

import numpy as np

from samosa_jax.experiment.round_plan import RoundPlan
from samosa_jax.progress import Progress
from samosa_jax.seeds import Seed
from samosa_jax.strategies import History
from samosa_jax.training import mean_teacher
from samosa_jax.training.networks import Network, Readout, RoundData
from samosa_jax.training.timetable import Examples
from samosa_jax.training.trainer import Trainer, with_dependencies

WorkByTask = dict[str, float]  # work by task
Cost = Callable[[int], float]  # of one image's forward pass, from the network's width

PASSES_PER_STEP = 3  # the backward pass is worth two forward ones


def forecast(
    trainer: Trainer,
    history: History,
    pool_size: int,
    plan: RoundPlan,
    cost: Cost = lambda width: width**2,
) -> list[WorkByTask]:
    """This round's tasks and every later one's, if the queries' precision stays as it has been."""
    config = trainer.config
    known, labelled = float(history.is_known.sum()), len(history.rows)
    precision = history.is_known[history.queries > 0].mean() if history.round else 0.5
    rounds: list[WorkByTask] = []
    for index in range(history.round, config.query.rounds + 1):
        labels = np.where(np.arange(labelled) < known, 0, trainer.num_known)
        pool = np.broadcast_to(0, pool_size)
        round_data = RoundData(Examples(labels, labels), pool, pool[: config.query.candidates])
        rounds.append(
            _tasks(trainer, plan.readouts(index, pool_size), round_data, cost, first=not rounds)
        )
        if not pool_size:
            break
        budget = plan.budget(index, pool_size)
        known, labelled, pool_size = (
            known + precision * budget,
            labelled + budget,
            pool_size - budget,
        )
    return rounds


def _tasks(
    trainer: Trainer, readouts: list[Readout], round_data: RoundData, by_width: Cost, first: bool
) -> WorkByTask:
    def cost(network: Network) -> float:
        return by_width(trainer.width_of(network))

    tasks: WorkByTask = {"scoring": 0}
    tables = {
        n: trainer.timetable(n, round_data, Seed(""))
        for n in with_dependencies([r.network for r in readouts])
    }
    for network, table in tables.items():
        passes = PASSES_PER_STEP * (1 if network.rho is None else 2) * network.relative_cost
        if network == trainer.target and trainer.config.train.mean_teacher:
            passes *= mean_teacher.RELATIVE_COST
        if first or not network.shared:
            tasks[network.name] = table.steps * table.recipe.batch_size * passes * cost(network)
    for network, weights, views, _ in readouts:
        copies = tables[network].recipe.snapshots if weights == "snapshots" else 1 + views
        tasks["scoring"] += len(round_data.candidates) * copies * cost(network)
    return tasks


class TimeLeft:
    """The forecast work at the pace seen so far."""

    def __init__(self) -> None:
        self._work_seen = self._seconds_seen = self._reported_at = 0.0
        self.expect([{}])

    def expect(self, rounds: list[WorkByTask]) -> None:
        self._tasks = rounds[0]
        self._later = sum(sum(tasks.values()) for tasks in rounds[1:])
        self._shares_done: dict[str, float] = {}
        self._started: set[str] = set()

    def update(self, progress: Progress, now: float) -> float | None:
        """Seconds to the end of the run, or None until there is a pace to go by."""
        task, share = progress.task, progress.done / max(progress.total, 1)
        # A task's first stretch includes compiling, so it says little about the pace.
        if task in self._started and task in self._tasks:
            self._work_seen += (share - self._shares_done[task]) * self._tasks[task]
            self._seconds_seen += now - self._reported_at
        if task in self._shares_done:
            self._started.add(task)
        self._shares_done[task], self._reported_at = share, now
        if self._seconds_seen < 0.5 or not self._work_seen:
            return None
        left = sum(work * (1 - self._shares_done.get(t, 0)) for t, work in self._tasks.items())
        return (left + self._later) * self._seconds_seen / self._work_seen
