"""An experiment: rounds of training, evaluation and queries against a simulated oracle."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from samosa_jax.config import Config
from samosa_jax.data import Dataset, load_dataset
from samosa_jax.data.open_set import known_classes
from samosa_jax.experiment.evaluation import Evaluator
from samosa_jax.experiment.monitor import Monitor
from samosa_jax.experiment.oracle import Oracle
from samosa_jax.experiment.resuming import check_resumable, default_workdir
from samosa_jax.experiment.run_folder import Description, Round, RunFolder
from samosa_jax.experiment.stopwatch import Stopwatch
from samosa_jax.experiment.workload import forecast
from samosa_jax.seeds import Seed
from samosa_jax.strategies import History, Strategy, make_strategy
from samosa_jax.strategies.query import make_query
from samosa_jax.training.checkpoints import Checkpoints
from samosa_jax.training.devices import Devices
from samosa_jax.training.engine import Engine, average_name
from samosa_jax.training.networks import TARGET, Readout
from samosa_jax.training.process import prepare_process
from samosa_jax.training.progress import Progress
from samosa_jax.training.timetable import Examples

_LAST, _AVERAGE = Readout(TARGET), Readout(TARGET, "average")
_STATE = "strategy-state"


def run_experiment(
    config: Config, workdir: str | Path | None = None, monitor: Monitor | None = None
) -> list[Round]:
    """Runs the experiment in `workdir`, or what is left of it, and returns all of its rounds.

    Args:
        config: From `load_config`, for example.
        workdir: By default a folder under `runs/` that is named after the settings.
        monitor: Is told of the progress; a `ConsoleMonitor` shows it.
    """
    strategy = make_strategy(config.strategy)
    prepare_process()
    dataset = load_dataset(config.data.name, config.data.dir, config.data.image_size)
    config = _resolve(config, strategy, dataset)
    known = known_classes(dataset.classes, config.data)
    oracle = Oracle(dataset.train.labels, known, config.data, Seed(str(config.seed)))
    folder = RunFolder(Path(workdir).expanduser() if workdir else default_workdir(config))
    # Locked before a device is touched: the process that holds the lock may hold that too.
    with folder.writing(), contextlib.closing(monitor or Monitor()) as monitor:
        description = _describe(config, dataset, known, folder)
        return _Experiment(description, strategy, dataset, oracle, folder, monitor).run()


def _describe(config: Config, dataset: Dataset, known: list[int], folder: RunFolder) -> Description:
    """Writes config.json, unless the folder holds a run that `config` would alter."""
    devices = Devices.local(config.runtime.devices)
    names = tuple(dataset.classes[index] for index in known)
    description = Description(config, names, dataset.digest, devices.precision(config.train))
    if (stored := folder.read_description()) and folder.holds_work():
        check_resumable(stored, description, folder.read_rounds(), folder.path)
        description = dataclasses.replace(description, precision=stored.precision)
    folder.write_description(description, list(devices.mesh.devices))
    return description


class _Experiment:
    def __init__(
        self,
        description: Description,
        strategy: Strategy,
        dataset: Dataset,
        oracle: Oracle,
        folder: RunFolder,
        monitor: Monitor,
    ) -> None:
        self.description, self.config = description, description.resolved_config()
        self.strategy, self.oracle, self.folder, self.monitor = strategy, oracle, folder, monitor
        self.seed = Seed(str(self.config.seed))
        self.engine = Engine(self.config, dataset.train.images, len(oracle.known), dataset.digest)
        self.evaluator = Evaluator(dataset.test, oracle.known, self.engine)

    def run(self) -> list[Round]:
        rounds = self.folder.read_rounds()
        history = self.oracle.initial
        for each in rounds:
            if each.picked:
                history = self.oracle.answer(history, np.array(each.picked))
        if rounds and not rounds[-1].picked and self._has_work_left(rounds[-1], history):
            rounds.pop()  # its networks are still in the checkpoints

        self.monitor.run_started(self.description, self.folder.path, rounds)
        while not rounds or rounds[-1].picked:
            result, history = self._play_round(history)
            rounds.append(result)
            self.folder.write_rounds(rounds)
            self.folder.remove_checkpoints(keep=self._still_needed(rounds))
            self.monitor.round_finished(result)
        self.monitor.run_finished(ran_dry=rounds[-1].round < self.config.query.rounds)
        return rounds

    def _play_round(self, history: History) -> tuple[Round, History]:
        index = history.round
        pool, seed = self.oracle.pool(history), self.seed / index
        stopwatch = Stopwatch(self.folder.stopwatch, index, self.config.runtime.checkpoint_seconds)

        def report(progress: Progress) -> None:
            stopwatch.tick()
            self.monitor.report(progress)

        checkpoints = self._checkpoints(index)
        self.monitor.round_started(index, forecast(self.engine, history, len(pool), self._readouts))

        material = self.engine.material(Examples(history.rows, history.labels), pool, seed)
        trained = self.engine.train(
            self._readouts(index, len(pool)), material, seed, checkpoints, report
        )
        accuracy = {
            readout: self.evaluator.accuracy(trained[readout])
            for readout in self._evaluated(index, len(pool))
        }

        picked, after = np.zeros(0, int), history
        if self._queries(index, len(pool)):
            state = self._checkpoints(index - 1).load(_STATE) if index else None
            picked, state = make_query(
                self.strategy,
                self.engine,
                trained,
                material.candidates,
                history,
                state,
                seed,
                checkpoints,
                report,
                self.oracle.peek,
            )
            if state:
                checkpoints.save(_STATE, dict(state))
            after = self.oracle.answer(history, picked)

        result = Round(
            round=index,
            known=int(history.is_known.sum()),
            unknown=int((~history.is_known).sum()),
            accuracy=accuracy.get(_LAST),
            averaged_accuracy=accuracy.get(_AVERAGE),
            picked=picked.tolist(),
            precision=self.oracle.precision(picked) if len(picked) else None,
            recall=self.oracle.recall(after) if len(picked) else None,
            seconds=stopwatch.note(),
        )
        return result, after

    def _queries(self, index: int, pool_size: int) -> bool:
        return index < self.config.query.rounds and pool_size > 0

    def _evaluated(self, index: int, pool_size: int) -> list[Readout]:
        """A pool that runs dry ends the run, so that round stands in for any later ones."""
        wanted = self.config.eval
        if not wanted.includes(index) and (pool_size or index > max(wanted.rounds)):
            return []
        snapshotted = {
            each.network for each in self.strategy.readouts().values() if each.weights != "last"
        }
        return [_LAST, _AVERAGE] if self.config.train.average or TARGET in snapshotted else [_LAST]

    def _readouts(self, index: int, pool_size: int) -> list[Readout]:
        """All that a round needs. No other network is trained."""
        selectors = self.strategy.readouts().values() if self._queries(index, pool_size) else ()
        return [*self._evaluated(index, pool_size), *selectors]

    def _has_work_left(self, last: Round, history: History) -> bool:
        """Whether new settings ask more of the round that the run ended with."""
        size = len(self.oracle.pool(history))
        unevaluated = last.accuracy is None and bool(self._evaluated(last.round, size))
        return unevaluated or self._queries(last.round, size)

    def _still_needed(self, rounds: list[Round]) -> set[Path]:
        """The latest evaluated target, for users; and what the next round or an extension reads."""
        queried = [each.round for each in rounds if each.picked]
        evaluated = [each.round for each in rounds if each.accuracy is not None]
        needed = {self.folder.checkpoints(len(queried))}
        needed |= {self.folder.checkpoints(index) / _STATE for index in queried[-1:]}
        for name in (TARGET.name, average_name(TARGET.name)):
            needed |= {self.folder.checkpoints(index) / name for index in evaluated[-1:]}
        return needed

    def _checkpoints(self, index: int) -> Checkpoints:
        return Checkpoints(self.folder.checkpoints(index), self.config.runtime.checkpoint_seconds)


def _resolve(config: Config, strategy: Strategy, dataset: Dataset) -> Config:
    """Fills in the settings that were left to the strategy or the data."""
    values = config.model_dump()
    values["strategy"] |= strategy.model_dump()
    from_data = {
        "image_size": dataset.train.images.shape[1],
        "mean": dataset.mean,
        "std": dataset.std,
    }
    values["data"] |= {name: values["data"][name] or found for name, found in from_data.items()}
    return Config.parse(values)
