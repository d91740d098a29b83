"""What this machine's CPU and this build of XLA can do for convolutions."""

import functools
import hashlib
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from samosa_jax.models.convolution import plain_convolve

_ONEDNN_OPTIONS = {
    "xla_cpu_experimental_onednn_custom_call": True,
    # XLA's default library would otherwise take the convolutions first, in float32 only.
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE"
    ),
    "xla_cpu_prefer_vector_width": 512,
}


@functools.cache
def compiler_options() -> dict[str, Any]:
    """Options that hand convolutions to oneDNN, or none if this build of XLA would not."""
    x, kernel = np.zeros((1, 8, 8, 16), np.float32), np.zeros((3, 3, 16, 16), np.float32)
    probe = jax.jit(plain_convolve, static_argnums=2, compiler_options=_ONEDNN_OPTIONS)
    try:
        with jax.default_device(jax.local_devices(backend="cpu")[0]):
            program = probe.lower(x, kernel, 1).compile().as_text() or ""
    except jax.errors.JaxRuntimeError:  # the options are experimental, and may be withdrawn
        return {}
    return _ONEDNN_OPTIONS if "__onednn$convolution" in program else {}


def has_fast_bfloat16() -> bool:
    """Without the instructions and oneDNN, bfloat16 is slower than float32."""
    return "avx512_bf16" in _description() and bool(compiler_options())


@functools.cache
def signature() -> str:
    """Differs between machines, or shares of one, that must not share compiled programs.

    oneDNN's scratch memory is sized at compile time, for a CPU model and a number of threads. A
    program from the cache that is run with more threads aborts the process.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = (
        cores,
        os.environ.get("NPROC"),
        os.environ.get("PJRT_NPROC"),
        jax.local_device_count(),
    )
    return hashlib.sha256(repr((_description(), threads)).encode()).hexdigest()[:8]


@functools.cache
def _description() -> str:
    """The first processor's model and features, on Linux."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().partition("\n\n")[0].splitlines() if path.exists() else []
    return "\n".join(line for line in lines if line.startswith(("model", "cache size", "flags")))
