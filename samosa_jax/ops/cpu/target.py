"""The instruction sets that kernels are compiled for."""

import functools
import os
from typing import NamedTuple

from llvmlite import binding


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    lanes: int  # float32 values in a vector register
    registers: int
    dot_bf16: bool = False  # multiplies pairs of bfloat16 at twice the rate of float32


def describe(triple: str, cpu: str, features: str) -> Target:
    enabled = features.split(",")
    if not triple.startswith("x86_64"):
        return Target(triple, cpu, features, lanes=4, registers=32)  # NEON
    if "+avx512bw" in enabled:
        return Target(triple, cpu, features, 16, 32, "+avx512bf16" in enabled)
    return Target(triple, cpu, features, lanes=8 if "+avx2" in enabled else 4, registers=16)


@functools.cache
def host() -> Target:
    features = binding.get_host_cpu_features().flatten()
    return describe(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
