"""Runs the CPU kernels outside XLA, on buffers that nothing can overrun unnoticed."""

import ctypes
import functools
import mmap

import jax
import jax.numpy as jnp
import numpy as np

from samosa_jax.ops.cpu import compiler, target

_NAN = 0xFF  # as every byte of a float32 or a bfloat16
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class Guarded:
    """An array of NaN. One end touches a page that faults, and the other has guard bytes."""

    def __init__(self, shape, dtype, at_end):
        size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
        room = (size // page + 2) * page
        whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        for offset in (0, page + room):
            assert _mprotect(whole.ctypes.data + offset, page, 0) == 0
        usable = whole[page:-page]
        usable[:] = _NAN
        body, self.guard = np.split(usable, [size])
        if at_end:
            self.guard, body = np.split(usable, [room - size])
        self.array = body.view(dtype).reshape(shape)


def call(kernel, tasks, inputs, outputs, threads=None, **options):
    """As `ffi.call`. It runs twice, with the faulting page at either end and the tasks reversed."""
    given = [*inputs, *outputs]
    signature = tuple(None if a is None else (a.shape, np.dtype(a.dtype).name) for a in given)
    run, scratch_bytes = _compile(kernel, signature, target.host(), **options)
    results = []
    for at_end in (False, True):
        buffers = {i: Guarded(*each, at_end) for i, each in enumerate(signature) if each}
        for i, buffer in buffers.items():
            if not isinstance(given[i], jax.ShapeDtypeStruct):
                buffer.array[:] = given[i]
        scratch = Guarded((scratch_bytes,), np.uint8, at_end)
        pointers = np.array([each.array.ctypes.data for each in buffers.values()], np.uintp)
        for task in range(tasks)[:: -1 if at_end else 1]:
            scratch.array[:] = _NAN
            run(task, scratch.array.ctypes.data, pointers.ctypes.data)
        assert all((each.guard == _NAN).all() for each in (scratch, *buffers.values()))
        for i in (i for i in buffers if i < len(inputs)):
            assert buffers[i].array.tobytes() == np.asarray(given[i]).tobytes()
        results.append({i: each.array.copy() for i, each in buffers.items() if i >= len(inputs)})
    first, second = results
    assert all(first[i].tobytes() == second[i].tobytes() for i in first)
    return [jnp.asarray(first[i]) if i in first else None for i in range(len(inputs), len(given))]


@functools.cache
def _compile(kernel, signature, machine, **options):
    traced = compiler.trace(kernel, signature, machine, **options)
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    return prototype(compiler.load(traced.source, machine, "task")), traced.scratch_bytes
