"""A forecast of the work that a run has left, for its time estimate."""

from collections.abc import Callable

from samosa_jax.strategies import History
from samosa_jax.training.engine import Engine
from samosa_jax.training.networks import Readout
from samosa_jax.training.progress import Progress

# Work by task, in forward passes of one image times the network's width squared.
Tasks = dict[str, float]


def forecast(
    engine: Engine, history: History, pool_size: int, readouts: Callable[[int, int], list[Readout]]
) -> list[Tasks]:
    """This round's tasks and every later one's, if the queries' precision stays as it has been.

    `readouts` gives what a round needs, from its number and the size of its pool.
    """
    config = engine.config
    known, labelled = float(history.is_known.sum()), len(history.rows)
    precision = history.is_known[history.queries > 0].mean() if history.round else 0.5
    rounds = []
    for index in range(history.round, config.query.rounds + 1):
        tasks: Tasks = {}
        candidates = min(pool_size, config.query.candidates or pool_size)
        for network, weights in readouts(index, pool_size):
            cost = (network.width or config.model.width) ** 2
            batches = -(-(labelled if network.open_set else known) // config.train.batch_size)
            passes = 3 if network.rho is None else 6
            tasks[network.name] = (
                config.train.epochs * batches * config.train.batch_size * passes * cost
            )
            copies = config.train.snapshots if weights == "snapshots" else 1
            tasks["scoring"] = tasks.get("scoring", 0) + candidates * copies * cost
        rounds.append(tasks)
        if not pool_size:
            break
        budget = min(config.query.budget, pool_size)
        known, labelled, pool_size = (
            known + precision * budget,
            labelled + budget,
            pool_size - budget,
        )
    return rounds


class TimeLeft:
    """The forecast work at the pace seen so far."""

    def __init__(self) -> None:
        self._work_seen = self._seconds_seen = self._reported_at = 0.0
        self.expect([{}])

    def expect(self, rounds: list[Tasks]) -> None:
        self._tasks = rounds[0]
        self._later = sum(sum(tasks.values()) for tasks in rounds[1:])
        self._shares_done: dict[str, float] = {}
        self._started: set[str] = set()

    def update(self, progress: Progress, now: float) -> float | None:
        """Seconds to the end of the run, or None until there is a pace to go by."""
        task, share = progress.task, progress.done / progress.total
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
