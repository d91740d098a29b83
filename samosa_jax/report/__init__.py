"""Pages, tables and figures, from run folders alone."""

import logging
from pathlib import Path

from samosa_jax.config import Config
from samosa_jax.experiment import Monitor, Round, run_experiment
from samosa_jax.experiment.monitor import Monitors
from samosa_jax.experiment.timing import TimingMonitor
from samosa_jax.training import hosts

__all__ = ["run_and_report", "write_report"]


def write_report(
    folder: str | Path,
    *,
    round_index: int | None = None,
    baseline: str | None = None,
    pictures: bool = True,
) -> Path:
    """Reports on all runs under `folder`, finished or not, and returns the page's path.

    Args:
        folder: Receives report.html, and tables and figures in report-files/.
        round_index: The round that the tables show first; by default each task's latest.
        baseline: The row that differences are taken from; by default random picks.
        pictures: False leaves out the pictures of the picks, which take several seconds.
    """
    from samosa_jax.report.page import write_page  # matplotlib is slow to import

    return write_page(Path(folder).expanduser(), round_index, baseline, pictures)


def run_and_report(
    config: Config, workdir: str | Path | None = None, monitor: Monitor | None = None
) -> list[Round]:
    """Runs the experiment in `workdir`, or what is left of it, and returns all of its rounds.

    The run leaves its own report.html. If that cannot be written, a warning says so.

    Args:
        config: From `load_config`, for example.
        workdir: By default a folder under `runs/` that is named after the settings.
        monitor: Is told of the progress; a `ConsoleMonitor` shows it.
    """
    timing = TimingMonitor()
    monitors = Monitors(timing, monitor)
    rounds = run_experiment(config, workdir, monitors)
    if hosts.is_first():
        try:
            page = write_report(timing.workdir, pictures=False)
        except Exception as error:
            logging.getLogger(__name__).warning(
                f"The run in {timing.workdir} is finished and saved, but its report could not be "
                f"written ({type(error).__name__}: {error}). `samosa report` tries again."
            )
        else:
            monitors.page_written(page)
    return rounds
