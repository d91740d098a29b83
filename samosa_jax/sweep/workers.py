"""Long-lived processes, each on its own share of the machine, that die with their parent."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from samosa_jax.errors import SamosaError
from samosa_jax.sweep.allocation import WorkerResources
from samosa_jax.training.process import prepare_process


class Crash(SamosaError):
    """The worker died. The next call starts another."""


class Worker:
    """Calls functions in a process of its own, which keeps what they have compiled."""

    def __init__(self, allocation: WorkerResources) -> None:
        self._allocation = allocation
        self._process: multiprocessing.process.BaseProcess | None = None

    def submit(self, function: Callable, *arguments: Any) -> None:
        """`connection` becomes readable when `result` is ready."""
        if self._process is None or not self._process.is_alive():
            context = multiprocessing.get_context("spawn")  # JAX does not survive a fork
            self.connection, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,))
            with theirs, _taking(self._allocation):
                self._process.start()
        self.connection.send((function, arguments))

    def result(self) -> Any:
        assert self._process
        try:
            value = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise Crash(_ending(self._process.exitcode or 0)) from None
        if isinstance(value, SamosaError):
            raise value
        return value

    def close(self) -> None:
        """A run may be killed at any moment, so there is nothing to wait for."""
        if self._process:
            self._process.kill()
            self._process.join()
            self.connection.close()


def call(allocation: WorkerResources, function: Callable, *arguments: Any) -> Any:
    """In a worker that then ends, and so lets go of its devices."""
    with contextlib.closing(Worker(allocation)) as worker:
        worker.submit(function, *arguments)
        return worker.result()


@contextlib.contextmanager
def _taking(allocation: WorkerResources) -> Iterator[None]:
    """A new process inherits its resources, before any library sizes threads or finds devices."""
    with contextlib.ExitStack() as stack:
        # It also inherits this, which leaves Ctrl-C to the parent.
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        if allocation.cores:
            stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, allocation.cores)
        stack.callback(os.environ.update, dict(os.environ))
        for name, value in allocation.environment.items():
            stack.callback(os.environ.pop, name)
            os.environ[name] = value
        yield


def _serve(connection: Connection) -> None:
    prepare_process()  # before any other thread
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError):
        while True:
            function, arguments = connection.recv()
            try:
                connection.send(function(*arguments))
            except SamosaError as error:
                connection.send(error)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _ending(status: int) -> str:
    if status >= 0:
        return f"The worker ended with status {status}."
    hint = " If memory ran out, lower --workers." if status == -signal.SIGKILL else ""
    return f"The worker died of signal {-status} ({signal.strsignal(-status)}).{hint}"
