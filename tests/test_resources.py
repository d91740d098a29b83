import ctypes
import os
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from samosa_jax import resources
from samosa_jax.data.parallel import map_in_order
from samosa_jax.sweep.allocation import Accelerators, WorkerResources, divide
from samosa_jax.sweep.workers import call
from samosa_jax.training import srun

GIB = 2**30


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """Lays out control groups as Linux shows them, on a machine of 64 GiB."""
    machine = psutil.virtual_memory()._replace(total=64 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)

    def write(files):
        for name, value in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{value}\n")

    return write


def items_in_flight():
    """One for each thread of `map_in_order`, and the one that waits for them."""
    numbers = iter(range(999))
    next(map_in_order(str, numbers))
    return next(numbers)


LAYOUTS = {
    "container": (6, {"cgroup": "0::/", "memory.max": 6 * GIB}),
    "slurm": (5, {"cgroup": "0::/job/7", "job/7/memory.max": "max", "job/memory.max": 5 * GIB}),
    "v1": (3, {"cgroup": "5:cpu:/\n4:memory:/a/b\n0::/", "memory/memory.limit_in_bytes": 3 * GIB}),
    "v1 unlimited": (64, {"cgroup": "4:memory:/", "memory/memory.limit_in_bytes": 2**63 - 4096}),
    "another group": (64, {"cgroup": "0::/mine", "theirs/memory.max": GIB}),
    "not linux": (64, {}),
}


@pytest.mark.parametrize(("gibibytes", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_memory_is_the_tightest_limit_on_this_process(gibibytes, files, confine):
    confine(files)
    assert resources.memory() == gibibytes * GIB


@pytest.mark.parametrize(("limit", "threads"), [(GIB // 4, 1), (GIB, 2), (32 * GIB, 8)])
def test_decoding_has_no_more_threads_than_the_memory_holds(limit, threads, confine, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 8)
    confine({"cgroup": "0::/", "memory.max": limit})
    assert items_in_flight() == threads + 1


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs an affinity")
def test_decoding_has_no_more_threads_than_the_affinity_allows(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {7})
    assert items_in_flight() == 2


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs an affinity")
def test_a_sweep_keeps_within_a_containers_quota_and_memory(confine, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
    monkeypatch.setattr(resources, "cores", lambda: 4)
    for limit, workers in ((9, 2), (60, 4)):
        confine({"cgroup": "0::/", "memory.max": limit * GIB})
        assert len(divide(Accelerators(), None, 99, 1)) == workers


@pytest.mark.parametrize(
    ("tasks", "visible", "expected"),
    [("1(x2)", "0,1,2,3", []), ("2(x2)", "0,1,2,3", [2, 3]), ("4", "0,1,2,3", [1]), ("4", "1", [])],
)
def test_sruns_tasks_share_all_of_a_nodes_gpus(tasks, visible, expected):
    slurm = {"SLURM_STEP_TASKS_PER_NODE": tasks, "SLURM_LOCALID": "1", "SLURM_GPUS_ON_NODE": "4"}
    assert srun.local_device_ids(slurm | {"CUDA_VISIBLE_DEVICES": visible}) == expected
    assert srun.local_device_ids(slurm | {"JAX_LOCAL_DEVICE_IDS": "0"}) is None


def large_blocks_on_the_heap():
    """For each of four new threads, since glibc deals its arenas to threads in turn."""
    libc, found = ctypes.CDLL(None), []
    libc.sbrk.restype = ctypes.c_void_p
    pools = [ThreadPoolExecutor(1) for _ in range(4)]
    for pool in pools:
        block = pool.submit(np.empty, 2**27, np.uint8).result()
        found.append(block.ctypes.data < libc.sbrk(0))
    return found


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="sets glibc's allocator")
def test_every_thread_of_a_worker_allocates_from_the_heap_that_keeps_freed_memory():
    on_a_cpu = WorkerResources(environment={"JAX_PLATFORMS": "cpu"})
    assert call(on_a_cpu, large_blocks_on_the_heap) == [True] * 4
