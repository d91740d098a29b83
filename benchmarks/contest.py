"""Runs one case: starts the contestants, checks that they agree, and times them in turn."""

import concurrent.futures
import contextlib
import dataclasses
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import work
from benchmarks.plans import Plan, Round, Steps
from benchmarks.worker import ROOT, Worker, WorkerFailed, last_line

WORKS = ("sgd", "sam", "scoring")
TOLERANCE = 0.05  # above the rounding of bfloat16, and below the gap between SAM and SGD


def relative_error(found: dict, expected: dict) -> float:
    [(name, right)] = expected.items()
    error = np.linalg.norm(np.subtract(found[name], right)) / np.linalg.norm(right)
    return float(np.nan_to_num(error, nan=np.inf))


@dataclasses.dataclass
class Entry:
    """A contestant in one case. `result` is what the JSON keeps."""

    workers: list[Worker]
    works: tuple[str, ...]
    result: dict = dataclasses.field(default_factory=dict)

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except WorkerFailed as error:
            self.result["failed"], self.works = str(error), ()

    def call_all(self, *call: object) -> list:
        with concurrent.futures.ThreadPoolExecutor(len(self.workers)) as threads:
            return list(threads.map(lambda worker: worker.call(*call), self.workers))


@dataclasses.dataclass
class Contest:
    plan: Plan
    scratch: Path
    platform: str
    torch_python: str | None
    deadline: float | None
    _workers: list[Worker] = dataclasses.field(default_factory=list)
    _fastest_style: dict[int, str] = dataclasses.field(default_factory=dict)

    def run(self, case: Steps | Round) -> dict:
        folder = self.scratch / str(case)
        folder.mkdir()
        try:
            run = self._steps if isinstance(case, Steps) else self._round
            return {"case": str(case), **case._asdict(), **run(case, folder)}
        finally:
            self.stop()

    def stop(self) -> None:
        while self._workers:
            self._workers.pop().stop()

    def _steps(self, case: Steps, folder: Path) -> dict:
        entries = self._entries(case, folder)
        ours = entries["ours"].workers[0]

        def compile_entry(entry: Entry) -> None:
            with entry.noting_failure():
                entry.result |= entry.workers[0].call("describe")
                entry.result["compile_cold"] = max(entry.call_all("compile", entry.works))

        # A GPU's host has cores to spare, and eight minutes leave no time to take turns.
        at_once = len(entries) if self.platform == "gpu" else 1
        with concurrent.futures.ThreadPoolExecutor(at_once) as threads:
            list(threads.map(compile_entry, entries.values()))
        if "failed" in entries["ours"].result:
            return {"failed": entries["ours"].result["failed"]}
        entries["ours"].result["compile_cached"] = ours.call("compile", WORKS)

        expected = {name: ours.call("check", name, str(folder)) for name in entries["ours"].works}
        for entry in list(entries.values())[1:]:
            with entry.noting_failure():
                found = {n: entry.workers[0].call("check", n, str(folder)) for n in entry.works}
                errors = entry.result["errors"] = {
                    name: relative_error(each, expected[name]) for name, each in found.items()
                }
                if max(errors.values(), default=0) > TOLERANCE:
                    raise WorkerFailed(f"computes something else: {errors}")

        for name in entries["ours"].works:
            count = case.scored if name == "scoring" else case.steps
            for _ in range(case.repeats):
                for label, entry in entries.items():
                    if name in entry.works:
                        # On a GPU the published style is too slow to be given the same amount.
                        slow = label == "published" and self.platform == "gpu"
                        self._time(entry, name, count // 8 if slow else count)
        for entry in entries.values():
            if entry.works:
                entry.result["peak_bytes"] = entry.workers[0].call("peak_bytes")

        results = {label: entry.result for label, entry in entries.items()}
        if style := fastest_style(results, "sgd"):
            self._fastest_style.setdefault(case.width, style)
        outcome = {"contestants": results, "limits": ours.call("hardware_limits")}
        if case.overheads:
            outcome["overhead_seconds"] = ours.call("overheads", self._pool(case))
        return outcome

    def _time(self, entry: Entry, name: str, count: int) -> None:
        with entry.noting_failure():
            time.sleep(0.1)  # the last contestant's threads spin for a moment
            seconds = max(entry.call_all("time", name, count)) / count / len(entry.workers)
            entry.result.setdefault("seconds", {}).setdefault(name, []).append(seconds)

    def _pool(self, case: Steps) -> int:
        return min(10 * case.scored, 100_000) if case.overheads else case.scored

    def _entries(self, case: Steps, folder: Path) -> dict[str, Entry]:
        shape = {"width": case.width, "side": case.side, "images": max(1024, self._pool(case))}

        def ours(settings: dict, flags: str = "") -> Worker:
            options = shape | {"settings": {"runtime.devices": 1} | settings}
            # Each compiles cold, into a cache of its own.
            env = {"SAMOSA_CACHE": str(folder / f"cache-{len(self._workers)}"), "XLA_FLAGS": flags}
            return self._start(sys.executable, "benchmarks.ours", options, env, folder)

        variants = self.plan.variants if case.variants else {}
        entries = {"ours": Entry([ours({})], (*WORKS, "three") if variants else WORKS)}
        for label, variant in variants.items():
            workers = [ours(variant.settings, variant.flags) for _ in range(variant.copies)]
            entries[label] = Entry(workers, ("three",))
        styles = ("compile", "graph") if self.platform == "gpu" else ("eager", "compile")
        for style in ("published", *styles) if self.torch_python else ():
            entries[style] = Entry([self._start_torch(shape | {"style": style}, folder)], WORKS)
        return entries

    def _round(self, case: Round, folder: Path) -> dict:
        """Round 1 is timed: a first query brings the labelled set to its size."""
        initial = min(case.labelled // 2, 256)
        sizes = (initial, case.labelled - initial, case.epochs)
        total = case.labelled + case.pool
        work.write_cifar100(folder / "cifar-100-binary", total)
        default = "compile" if self.platform == "gpu" else "eager"
        styles = [self._fastest_style.get(case.width, default)] * bool(self.torch_python)
        styles += ["published"] * bool(self.torch_python and case.published)
        results: dict[str, dict] = {
            label: {"seconds": {"round": []}} for label in ("ours", *styles)
        }
        for repeat in range(self.plan.round_repeats):
            seconds, outside = self._our_round(case.width, *sizes, folder)
            results["ours"]["seconds"]["round"].append(seconds)
            results["ours"]["outside_rounds"] = outside
            for style in styles[: 1 if repeat else None]:
                options = {"width": case.width, "side": 32, "images": total, "style": style}
                seconds = self._start_torch(options, folder).call("second_round", *sizes)
                results[style]["seconds"]["round"].append(seconds)
                self.stop()
        return {"contestants": results}

    def _our_round(
        self, width: int, initial: int, budget: int, epochs: int, folder: Path
    ) -> tuple[float, float]:
        """Every class is known, so that the work does not depend on the picks."""
        settings = {
            "data.dir": folder,
            "data.known_fraction": 1,
            "data.initial_count": initial,
            "query.budget": budget,
            "query.rounds": 2,
            "eval.rounds": "0,1",
            "model.width": width,
            "train.epochs": epochs,
            "runtime.devices": 1,
        }
        workdir = folder / "run"
        shutil.rmtree(workdir, ignore_errors=True)
        flags = [f"--config.{name}={value}" for name, value in settings.items()]
        command = ["env", f"SAMOSA_CACHE={self.scratch / 'cache'}", sys.executable, "-m"]
        command += ["samosa_jax.main", "--config=cifar100", f"--workdir={workdir}", *flags]
        started = time.monotonic()
        timeout = self.deadline and self.deadline - started
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=timeout)
        elapsed = time.monotonic() - started
        if result.returncode:
            raise WorkerFailed(last_line(result.stderr))
        lines = (workdir / "rounds.jsonl").read_text().splitlines()
        seconds = [json.loads(line)["seconds"] for line in lines]
        return seconds[1], elapsed - sum(seconds)

    def _start_torch(self, options: dict, folder: Path) -> Worker:
        assert self.torch_python
        env = {"TORCHINDUCTOR_CACHE_DIR": str(self.scratch / "inductor")}
        return self._start(self.torch_python, "benchmarks.theirs", options, env, folder)

    def _start(self, python: str, module: str, options: dict, env: dict, folder: Path) -> Worker:
        if self.deadline and time.monotonic() > self.deadline:
            raise WorkerFailed("out of time")
        env = env | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # the contestants share the GPU
        log = folder / f"worker-{len(self._workers)}.log"
        self._workers.append(Worker(python, module, options, env, log))
        return self._workers[-1]


def median(result: dict, name: str) -> float | None:
    times = result.get("seconds", {}).get(name)
    return statistics.median(times) if times and "failed" not in result else None


def fastest_style(results: dict[str, dict], name: str) -> str | None:
    """The tuned opponent is whichever of its forms is fastest at this work."""
    medians = {
        style: median(results.get(style, {}), name) for style in ("eager", "compile", "graph")
    }
    return min((style for style in medians if medians[style]), key=medians.get, default=None)
