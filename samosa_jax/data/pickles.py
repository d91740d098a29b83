"""Reads a pickle of plain values and byte arrays without running code from it.

Even NumPy's constructors are withheld, since they can be made to treat bytes as pointers. The
pickle gets inert stand-ins, and arrays are made here from what those were given.
"""

import io
import pickle
from typing import Any

import numpy as np


def load_dict(data: bytes) -> dict[str, Any]:
    """Unpickles a dictionary from Python 2 or 3. Its keys become text."""
    loaded = _Unpickler(io.BytesIO(data), encoding="bytes").load()
    return {
        as_text(key): value.array if isinstance(value, _Array) else value
        for key, value in loaded.items()
    }


def as_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


class _ByteType:
    """Stands in for `numpy.dtype`."""

    def __init__(self, code: str | bytes, *flags: object) -> None:
        if as_text(code) != "u1":
            raise pickle.UnpicklingError(f"it holds an array of {as_text(code)}, not of bytes")

    def __setstate__(self, state: object) -> None:
        pass


class _Array:
    """Stands in for `numpy.ndarray` and for the function that makes an empty one."""

    def __init__(self, *placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple) -> None:
        _, shape, dtype, is_fortran, data = state
        self.array = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: _ByteType, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(data, np.uint8).reshape(shape, order=order)


_STAND_INS = {
    "numpy.dtype": _ByteType,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _from_buffer,  # protocol 5
    "_codecs.encode": lambda text, _: text.encode("latin1"),  # Python 3's bytes in protocol 2
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if wanted not in _STAND_INS:
            raise pickle.UnpicklingError(f"it asks to run {wanted}, which was refused")
        return _STAND_INS[wanted]
