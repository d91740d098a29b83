"""A progress bar on stderr that appears only when the work is slow."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

PATIENCE_SECONDS = 1.0

Report = Callable[[int, int | None], None]  # takes the amount done, and the total if it is known


@contextlib.contextmanager
def progress(description: str) -> Iterator[Report]:
    bar = Progress(console=Console(stderr=True), redirect_stdout=False)
    task = bar.add_task(description, total=None)
    show_at = time.monotonic() + PATIENCE_SECONDS

    def report(done: int, total: int | None) -> None:
        bar.update(task, completed=done, total=total)
        if not bar.live.is_started and time.monotonic() >= show_at:
            if not bar.console.is_terminal:  # a log gets the bar only when it is finished
                bar.console.print(f"{description}...")
            bar.start()

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
