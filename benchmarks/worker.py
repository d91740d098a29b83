"""A contestant in a process of its own, which stays alive so that timings can alternate."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


class WorkerFailed(Exception):
    pass


class Worker:
    """Calls the methods of the object that `module` serves."""

    def __init__(self, python: str, module: str, options: dict, env: dict, log: Path) -> None:
        self._log, self._arguments = log, (python, module, options, env)
        with log.open("w") as file:
            self._process = subprocess.Popen(
                [python, "-m", module, json.dumps(options)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=file,
                text=True,
                cwd=ROOT,
                env=os.environ | env,
            )

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())
        except (ValueError, OSError):
            self._process.wait()
            raise WorkerFailed(last_line(self._log.read_text()) or "stopped") from None

    def twin(self) -> "Worker":
        return Worker(*self._arguments, self._log.with_suffix(".twin.log"))

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def serve(make: Callable[..., Any]) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints goes to the log
    contestant = make(**json.loads(sys.argv[1]))
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(contestant, method)(*arguments)), file=replies, flush=True)


def seconds_of(run: Callable[..., Any], *arguments: Any) -> float:
    started = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - started


def peak_host_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:200]
