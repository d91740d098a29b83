"""What long work says of itself while it runs, and a bar that shows it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import rich.console
import rich.progress

DELAY_SECONDS = 1.0  # before a bar appears


class Progress(NamedTuple):
    """A task's first report gives what was done before this process took it up."""

    task: str
    done: int
    total: int  # 0 if it is not known
    loss: float | None = None
    diverged: float | None = None  # the highest loss so far, once the training has diverged


Report = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    """Reports to no one."""


@contextlib.contextmanager
def progress_bar(prefix: str = "") -> Iterator[Report]:
    """Shows the latest task on stderr, but only if the work is slow."""
    bar = rich.progress.Progress(console=rich.console.Console(stderr=True), redirect_stdout=False)
    line, show_at = bar.add_task("", total=None), time.monotonic() + DELAY_SECONDS

    def report(progress: Progress) -> None:
        title = prefix + progress.task + " (diverged)" * bool(progress.diverged)
        bar.update(line, description=title, completed=progress.done, total=progress.total or None)
        if not bar.live.is_started and time.monotonic() >= show_at:
            if not bar.console.is_terminal:  # a log gets the bar only when it is finished
                bar.console.print(f"{title}...")
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
