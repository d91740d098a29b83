"""Process-wide settings that make training faster. Nothing sets them on import."""

import ctypes
import importlib.util
import platform

import jax
from jax.experimental.compilation_cache import compilation_cache

from samosa_jax.files import cache_dir

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def prepare_process() -> None:
    """Keeps compiled programs on disk and, for training on a CPU, freed memory in the process."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        compilation_cache.reset_cache()  # or anything compiled earlier would leave it off
    # XLA allocates a step's temporaries anew each time. If they go back to the kernel in between,
    # page faults take a fifth to a half of the step. This has its full effect only before any
    # thread starts, XLA's too, and so before it can be asked which devices it has. An earlier
    # thread leaves an arena of its own, from which blocks above 64 MB always go back.
    if platform.libc_ver()[0] == "glibc" and not may_use_an_accelerator():
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def may_use_an_accelerator() -> bool:
    installed = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    return installed and jax.config.values["jax_platforms"] != "cpu"
