"""An experiment: rounds of training, evaluation and queries against a simulated oracle."""

import contextlib
import dataclasses
import logging
from pathlib import Path

import numpy as np

from samosa_jax.active.rounds import run_round
from samosa_jax.active.selection import Query
from samosa_jax.config import Config, flatten
from samosa_jax.data import Dataset
from samosa_jax.errors import SamosaError
from samosa_jax.experiment.diagnosis import diagnose
from samosa_jax.experiment.evaluation import Evaluator
from samosa_jax.experiment.monitor import Monitor
from samosa_jax.experiment.pick_diagnostics import save_diagnostics
from samosa_jax.experiment.replay import Queries, replayed_queries
from samosa_jax.experiment.resuming import check_resumable, default_workdir
from samosa_jax.experiment.round_plan import AVERAGE, LAST
from samosa_jax.experiment.run_folder import Round, RunFolder, RunMetadata
from samosa_jax.experiment.stopwatch import Stopwatch
from samosa_jax.experiment.task import Task, prepare
from samosa_jax.experiment.workload import forecast
from samosa_jax.progress import Progress
from samosa_jax.seeds import Seed
from samosa_jax.strategies import History
from samosa_jax.training import hosts
from samosa_jax.training.checkpoints import Checkpoints, JointCheckpoints
from samosa_jax.training.devices import Devices
from samosa_jax.training.networks import TARGET, Readout, average_name
from samosa_jax.training.predict import Predictor
from samosa_jax.training.process import prepare_process
from samosa_jax.training.trainer import Trainer

_STATE = "strategy-state"


def run_rounds(
    config: Config,
    workdir: str | Path | None = None,
    monitor: Monitor | None = None,
    dataset: Dataset | None = None,
    source: RunFolder | None = None,
) -> tuple[Path, list[Round]]:
    """Runs what is left of the experiment, and gives its folder and all of its rounds.

    With `query.replay`, the picks are those of the run in `source`.
    """
    prepare_process()
    task = prepare(config, dataset)
    settings = flatten(task.config.model_dump(exclude={"data": {"dir", "unknown_dir"}}))
    digests = {"its images or labels": task.dataset.digest, "its code": task.code_digest}
    hosts.check_alike(settings | digests)
    replayed = replayed_queries(task, source)
    path = Path(workdir).expanduser() if workdir else default_workdir(task.metadata("auto"))
    folder = RunFolder(path)
    # Locked before a device is touched: the process that holds the lock may hold that too.
    with hosts.held_by_first(folder.writing()), contextlib.closing(monitor or Monitor()) as monitor:
        devices = Devices.of_all_hosts(config.runtime.devices)
        metadata = hosts.from_first(lambda: _record(task, folder, devices, replayed))
        return path, _Experiment(metadata, task, folder, monitor, replayed).run()


def _record(
    task: Task, folder: RunFolder, devices: Devices, replayed: Queries | None
) -> RunMetadata:
    """Writes config.json, unless the folder holds a run that `task` would alter."""
    metadata = task.metadata(devices.precision(task.config.train))
    if (stored := folder.read_metadata()) and folder.holds_work():
        check_resumable(stored, metadata, folder.read_rounds(), folder.path)
        done = [each.picked for each in folder.read_rounds() if each.picked]
        if replayed and done != replayed[: len(done)]:
            raise SamosaError(f"{folder.path} replays another run. Choose another --workdir.")
        folder.adopt_code(metadata.code_digest)
        metadata = dataclasses.replace(metadata, precision=stored.precision)
    folder.write_metadata(metadata, list(devices.mesh.devices))
    folder.write_initial_rows(task.oracle.initial.rows.tolist())
    return metadata


class _Experiment:
    def __init__(
        self,
        metadata: RunMetadata,
        task: Task,
        folder: RunFolder,
        monitor: Monitor,
        replayed: Queries | None,
    ) -> None:
        self.metadata, self.config = metadata, metadata.resolved_config()
        self.strategy, self.oracle, self.plan = task.plan.strategy, task.oracle, task.plan
        self.folder, self.monitor, self.replayed = folder, monitor, replayed
        inputs, test = task.splits()
        self.trainer = Trainer(
            self.config,
            inputs,
            len(self.oracle.known),
            digest=task.inputs_digest,
            code_digest=task.code_digest,
        )
        self.evaluator = Evaluator(test, self.oracle.known, self.trainer)

    def run(self) -> list[Round]:
        rounds = hosts.from_first(self.folder.read_rounds)
        history = self.oracle.replay([each.picked for each in rounds if each.picked])[-1]
        left = len(self.oracle.pool(history))
        if rounds and not rounds[-1].picked and self.plan.has_work_left(rounds[-1], left):
            rounds.pop()  # its networks are still in the checkpoints

        self.monitor.run_started(self.metadata, self.folder.path, rounds)
        while not rounds or rounds[-1].picked:
            result, history = self._play_round(history, rounds[-1] if rounds else None)
            rounds.append(result)
            self.folder.write_rounds(rounds)
            self.folder.remove_checkpoints(keep=self._still_needed(rounds))
            self.monitor.round_finished(result)
        if hosts.is_first() and (failure := diagnose(rounds, len(self.oracle.known))):
            logging.getLogger(__name__).warning(f"The run in {self.folder.path} {failure}")
        self.monitor.run_finished(pool_exhausted=rounds[-1].round < self.config.query.rounds)
        return rounds

    def _play_round(self, history: History, previous: Round | None) -> tuple[Round, History]:
        index, oracle = history.round, self.oracle
        pool, checkpoints = oracle.pool(history), self._checkpoints(index)
        stopwatch = Stopwatch(self.folder.path, index, self.config.runtime.checkpoint_seconds)
        diverged: dict[str, float] = {}

        def report(progress: Progress) -> None:
            stopwatch.tick(progress.task)
            if progress.diverged:
                diverged[progress.task] = progress.diverged
            self.monitor.report(progress)

        self.monitor.round_started(index, forecast(self.trainer, history, len(pool), self.plan))
        budget = self.plan.budget(index, len(pool))
        evaluated = self.plan.evaluated(index, len(pool)) if history.is_known.any() else []
        trained, query = run_round(
            self.trainer,
            self.strategy,
            history,
            pool,
            budget,
            Seed(str(self.config.seed)) / index,
            self._state_after(previous) if previous and budget else None,
            also_train=evaluated,
            checkpoints=checkpoints,
            report=report,
            peek=oracle.peek,
        )
        if self.replayed and budget:
            query = Query(np.array(self.replayed[index]), np.full(budget, np.nan), None)
        scored = {readout: self.evaluator.accuracy(trained[readout]) for readout in evaluated}
        accuracy, class_accuracy = scored.get(LAST, (None, None))

        picked, after = (
            np.array(hosts.from_first(query.rows.tolist), int),
            history,
        )  # may round apart
        if budget:
            if query.state:
                checkpoints.save(_STATE, dict(query.state))
            after = oracle.answer(history, picked)
            if LAST in trained and history.is_known.any():
                save_diagnostics(
                    self.folder.path,
                    trained[LAST],
                    self.trainer,
                    history,
                    pool,
                    picked,
                    oracle.peek,
                )

        result = Round(
            round=index,
            known=int(history.is_known.sum()),
            unknown=int((~history.is_known).sum()),
            accuracy=accuracy,
            averaged_accuracy=scored[AVERAGE][0] if AVERAGE in scored else None,
            class_accuracy=class_accuracy,
            auroc=self._auroc(trained) if budget else None,
            picked=picked.tolist(),
            scores=[float(f"{s:.6g}") if np.isfinite(s) else None for s in np.ravel(query.scores)],
            precision=oracle.precision(picked) if budget else None,
            recall=oracle.recall(after) if budget else None,
            seconds=stopwatch.save(),
            diverged=diverged,
            has_state=bool(query.state),
        )
        return result, after

    def _state_after(self, previous: Round) -> dict | None:
        state = self._checkpoints(previous.round).load(_STATE)
        if state is None and previous.has_state:
            raise SamosaError(
                f"{self.folder.checkpoints(previous.round) / _STATE} is missing, and the strategy "
                "would pick differently without it. Restore it, or choose another --workdir."
            )
        return state

    def _auroc(self, trained: dict[Readout, Predictor]) -> float | None:
        """Of the strategy's first network that has a class for the unknowns."""
        for readout in self.strategy.readouts().values():
            if (
                readout.network.open_set
                and readout == Readout(readout.network)
                and readout in trained
            ):
                return self.evaluator.auroc(trained[readout])
        return None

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
        return JointCheckpoints(
            self.folder.checkpoints(index), self.config.runtime.checkpoint_seconds
        )
