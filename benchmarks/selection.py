"""Times each strategy's selection, after its networks have run, on synthetic outputs.

    python -m benchmarks.selection [--peer-python=PYTHON]

1,500 picks, with 200 known classes, 512 features and 5,000 labelled images. Each strategy runs in
a process of its own, whose peak memory includes the outputs. `--peer-python` names a Python with
scikit-activeml, to time its BADGE and Coreset beside ours.
"""

import argparse
import concurrent.futures
import sys
import tempfile
from pathlib import Path

from benchmarks.worker import Worker, WorkerFailed


def measure(python: str, side: str, name: str, pool: int, limit: float) -> str:
    with (
        tempfile.TemporaryDirectory() as folder,
        concurrent.futures.ThreadPoolExecutor(1) as thread,
    ):
        worker = Worker(
            python, "benchmarks.selection_workers", {"side": side}, {}, Path(folder) / "log"
        )
        try:
            seconds, peak = thread.submit(worker.call, "time", name, pool).result(limit)
            return f"{seconds:.2f} s, {peak / 1e9:.1f} GB"
        except TimeoutError:
            return f"over {limit:.0f} s"
        except WorkerFailed as error:
            return f"failed: {error}"
        finally:
            worker.stop()


def main() -> None:
    from samosa_jax.strategies import STRATEGIES

    parser = argparse.ArgumentParser("python -m benchmarks.selection", description=__doc__)
    parser.add_argument("--only", nargs="*", default=list(STRATEGIES), help="strategies")
    parser.add_argument(
        "--pools", nargs="*", type=int, default=[10_000, 100_000], help="in thousands' steps"
    )
    parser.add_argument("--peer-python")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one measurement")
    options = parser.parse_args()
    contestants = [(sys.executable, "ours", name) for name in options.only]
    if options.peer_python:
        contestants += [
            (options.peer_python, "peer", n) for n in options.only if n in ("coreset", "badge")
        ]
    print("| strategy |", *(f"pool of {pool:,} |" for pool in options.pools))
    print("| --- " * (1 + len(options.pools)) + "|")
    for python, side, name in contestants:
        cells = (measure(python, side, name, pool, options.limit) for pool in options.pools)
        print(
            f"| `{name}`{', scikit-activeml' * (side == 'peer')} | {' | '.join(cells)} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
