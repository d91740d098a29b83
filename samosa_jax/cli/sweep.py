"""`samosa sweep`."""

import contextlib
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path

from samosa_jax.cli.run import parse_flags
from samosa_jax.errors import SamosaError
from samosa_jax.experiment.run_folder import RunFolder
from samosa_jax.sweep.estimate import estimate, span
from samosa_jax.sweep.folder import Standing, survey, write_index
from samosa_jax.sweep.grids import Run, make_runs, read_sweep, select, sweep_names
from samosa_jax.sweep.local import local_seats, run_locally
from samosa_jax.sweep.seats import Seat
from samosa_jax.sweep.workers import call

USAGE = f"""\
usage: samosa sweep SWEEP [--workdir=DIR] [FLAG ...]

Runs a grid of experiments. The same command does what is unfinished.

  SWEEP          a Python file with get_sweep(), or a shipped sweep
  --workdir      holds a folder for each run, and the report; by default runs/SWEEP
  --config.NAME  overrides a setting in every run, as in --config.data.dir=/data
  --only         a part of the grid, as in --only="data.name=cifar10 seed=1,15"
  --dry-run      lists the runs and estimates their time
  --workers      how many runs go at once; by default one to an accelerator, or to a core

{textwrap.fill(f"The shipped sweeps: {', '.join(sweep_names())}", 80)}"""

_SWITCHES = ("--dry-run",)
_MOST_WORKERS = 1024


def sweep(arguments: list[str]) -> None:
    if not arguments or {"-h", "--help"} & set(arguments):
        print(USAGE)
        return
    source, *rest = [each for each in arguments if each not in _SWITCHES] or ["-"]
    if source.startswith("-"):
        raise SamosaError(f"Name the sweep first: a file, or one of {', '.join(sweep_names())}.")
    values = parse_flags(rest, "workdir", "only", "workers")
    workdir = Path(values.get("workdir") or f"runs/{Path(source).stem}").expanduser()
    workers = _workers(values.get("workers"))
    overrides = {
        name.removeprefix("config."): value for name, value in values.items() if "." in name
    }
    runs = make_runs(read_sweep(source), overrides)
    chosen = select(runs, _terms(values, "only"))
    standings = survey(workdir, chosen)
    left = [each.run for each in standings if not each.finished]
    print(f"{len(chosen)} runs in {workdir}, of which {len(chosen) - len(left)} are finished.")

    if "--dry-run" in arguments:
        _list(standings, local_seats(chosen, workers))
        return
    with RunFolder(workdir).writing():
        write_index(workdir, runs)
        failures = _run_here(workdir, left, local_seats(chosen, workers)) if left else {}
    if failures:
        listed = "\n".join(_explain(name, cause) for name, cause in failures.items())
        raise SamosaError(
            f"{len(failures)} of {len(chosen)} runs failed. The same command tries them again.\n"
            + listed
        )


def _run_here(workdir: Path, runs: Sequence[Run], seats: Sequence[Seat]) -> dict[str, str]:
    failures = {}
    endings = run_locally(workdir, runs, seats, lambda run: print(f"start {run.name}", flush=True))
    with contextlib.closing(endings):
        for number, (run, cause) in enumerate(endings, 1):
            if cause:
                failures[run.name] = cause
            outcome = f"failed {_explain(run.name, cause)}" if cause else f"done {run.name}"
            print(f"[{number}/{len(runs)}] {outcome}", flush=True)
    return failures


def _list(standings: Sequence[Standing], seats: Sequence[Seat]) -> None:
    left = [each for each in standings if not each.finished]
    seconds = call(seats[0], estimate, left) if left else []
    times = {each.run.name: _clock(time) for each, time in zip(left, seconds, strict=True)}
    for run, rounds_done, finished in standings:
        begun = f", {rounds_done} rounds done" if rounds_done and not finished else ""
        print(f"{times.get(run.name, 'finished'):>10}  {run.name}{begun}")
    print(
        f"An estimate for this machine: {_clock(span(seconds, len(seats)))} with "
        f"--workers={len(seats)}, and {_clock(sum(seconds))} summed over the runs.\n"
        "It counts training and scoring, but not compiling, selecting, checkpoints or reports."
    )


def _terms(values: dict[str, str], flag: str) -> dict[str, str]:
    """A flag's `NAME=VALUE` terms, which are quoted as in a shell."""
    try:
        return dict(term.split("=", 1) for term in shlex.split(values.get(flag, "")))
    except ValueError:
        raise SamosaError(
            f"--{flag} takes NAME=VALUE terms with spaces between, not {values[flag]!r}."
        ) from None


def _workers(text: str | None) -> int | None:
    if text is not None and not (text.isdecimal() and 1 <= int(text) <= _MOST_WORKERS):
        raise SamosaError(f"--workers must be a number from 1 to {_MOST_WORKERS}, not {text!r}.")
    return int(text) if text else None


def _explain(name: str, cause: str) -> str:
    return f"{name}:\n{textwrap.indent(cause, '    ')}"


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
