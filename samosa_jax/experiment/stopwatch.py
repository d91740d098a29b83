"""A round's time, over all the processes that work on it."""

import contextlib
import json
import time
from pathlib import Path

from samosa_jax.files import write_atomically
from samosa_jax.training import hosts


class Stopwatch:
    """Notes its reading in a file now and then, and goes on from there after a resume."""

    def __init__(self, path: Path, round_index: int, interval: float) -> None:
        self._path, self._key, self._interval = path, str(round_index), interval
        self._started = self._noted_at = time.monotonic()
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError):
            self._started -= json.loads(path.read_text())[self._key]

    def tick(self) -> None:
        if time.monotonic() - self._noted_at >= self._interval:
            self.note()

    def note(self) -> float:
        self._noted_at = time.monotonic()
        seconds = round(self._noted_at - self._started, 2)
        if hosts.is_first():
            write_atomically(self._path, json.dumps({self._key: seconds}))
        return seconds
