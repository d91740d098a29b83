"""Randomness that depends on what it is for, never on what ran before it."""

import dataclasses
import hashlib

import jax
import numpy as np


@dataclasses.dataclass(frozen=True)
class Seed:
    """A source of randomness named by a path, such as `Seed("15") / round / "target"`.

    It lives on the host, so deriving from it never waits for a device.
    """

    path: str

    def __truediv__(self, part: str | int) -> "Seed":
        return Seed(f"{self.path}/{part}")

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self._words())

    def key(self) -> jax.Array:
        return jax.random.wrap_key_data(jax.device_put(self._words()[:2]), impl="threefry2x32")

    def _words(self) -> np.ndarray:
        return np.frombuffer(hashlib.sha256(self.path.encode()).digest(), "<u4")


def fold_in_each(key: jax.Array, numbers: jax.Array) -> jax.Array:
    """A key for each number, whatever batch or device that number is in."""
    return jax.vmap(jax.random.fold_in, (None, 0))(key, numbers)
