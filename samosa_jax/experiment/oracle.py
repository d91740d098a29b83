"""The simulated oracle: the only holder of the training set's labels."""

import numpy as np

from samosa_jax.config import DataConfig
from samosa_jax.data.open_set import initial_rows, relabel
from samosa_jax.seeds import Seed
from samosa_jax.strategies import History


class Oracle:
    def __init__(
        self, labels: np.ndarray, known: list[int], config: DataConfig, seed: Seed
    ) -> None:
        self.known = known
        self._labels = relabel(labels, known)
        self._is_known = self._labels < len(known)
        rows = initial_rows(self._is_known, config, (seed / "initial").rng())
        self.initial = History.start(len(known), rows, self._labels[rows])

    def answer(self, history: History, rows: np.ndarray) -> History:
        return history.after(rows, self._labels[rows])

    def pool(self, history: History) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self._labels)), history.rows)

    def precision(self, rows: np.ndarray) -> float:
        """The share of `rows` that are of known classes."""
        return float(self._is_known[rows].mean())

    def recall(self, history: History) -> float:
        """The share of all known-class images that are labelled, the initial ones included."""
        return float(self._is_known[history.rows].sum() / self._is_known.sum())
