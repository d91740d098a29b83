"""What a sweep keeps on disk, and how far each of its runs has come."""

import contextlib
import functools
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from samosa_jax.data.open_set import load_task_data
from samosa_jax.errors import SamosaError
from samosa_jax.experiment.identity import code_settings
from samosa_jax.experiment.resuming import check_resumable
from samosa_jax.experiment.run_folder import RunFolder
from samosa_jax.experiment.task import Task, prepare
from samosa_jax.files import write_atomically
from samosa_jax.report import write_report
from samosa_jax.report.runs import PLAN, PLAN_VERSION, find_runs
from samosa_jax.sweep.grids import PlannedRun
from samosa_jax.user_code import code_digest


class RunStatus(NamedTuple):
    run: PlannedRun
    rounds_done: int
    finished: bool


@contextlib.contextmanager
def opened(workdir: Path, runs: Sequence[PlannedRun]) -> Iterator[None]:
    """Shuts out other sweeps, and lists the runs."""
    if RunFolder(workdir).holds_work():
        raise SamosaError(f"{workdir} is one run's folder. Give the sweep another --workdir.")
    with RunFolder(workdir).writing():
        _write_plan(workdir, runs)
        for run in runs:  # the finished ones too, which no worker opens again
            with contextlib.suppress(SamosaError, OSError):
                RunFolder(workdir / run.name).adopt_code(code_digest(*code_settings(run.config)))
        yield


def _write_plan(workdir: Path, runs: Sequence[PlannedRun]) -> None:
    """A report can then show the runs that have not started."""
    listed = [{"folder": run.name, "config": run.config.model_dump(mode="json")} for run in runs]
    plan = {"format_version": PLAN_VERSION, "runs": listed}
    path, text = workdir / PLAN, json.dumps(plan, indent=1) + "\n"
    if not path.exists() or path.read_bytes() != text.encode():
        write_atomically(path, text)


def refresh_report(workdir: Path) -> Path:
    """Writes the sweep's report, unless nothing has changed since the last one.

    It also warns of runs whose training failed, since their own warnings went to their logs.
    """
    for run in find_runs(workdir)[0]:
        if run.diagnosis:
            logging.getLogger(__name__).warning(f"The run in {run.folder} {run.diagnosis}")
    page, sources = workdir / "report.html", [workdir / PLAN, *workdir.glob("*/*.json*")]
    if page.exists() and page.stat().st_mtime > max(path.stat().st_mtime for path in sources):
        return page
    return write_report(workdir)


def prepare_all(runs: Iterable[PlannedRun]) -> Iterator[Task]:
    """Loads each data set once, and refuses settings that do not fit theirs."""
    load = functools.cache(load_task_data)
    for run in runs:
        try:
            yield prepare(run.config, load=load)
        except SamosaError as error:
            raise SamosaError(f"In the sweep's run {run.name}:\n{error}") from None


def run_statuses(workdir: Path, runs: Sequence[PlannedRun]) -> list[RunStatus]:
    return [
        _status(RunFolder(workdir / run.name), run, task)
        for run, task in zip(runs, prepare_all(runs), strict=True)
    ]


def unfinished(workdir: Path, runs: Sequence[PlannedRun]) -> list[PlannedRun]:
    return [each.run for each in run_statuses(workdir, runs) if not each.finished]


def _status(folder: RunFolder, run: PlannedRun, task: Task) -> RunStatus:
    # A folder that is damaged, or holds other work, fails in its turn and does not stop the rest.
    with contextlib.suppress(SamosaError, OSError):
        if (stored := folder.read_metadata()) and (rounds := folder.read_rounds()):
            check_resumable(stored, task.metadata(stored.precision), rounds, folder.path)
            queried = [each for each in rounds if each.picked]
            left = task.pool_size - sum(len(each.picked) for each in queried)
            ended = len(rounds) > len(queried) and not task.plan.has_work_left(rounds[-1], left)
            return RunStatus(run, len(rounds) if ended else len(queried), ended)
    return RunStatus(run, 0, False)
