"""Uniform picks without replacement: the baseline."""

import jax
import numpy as np

from samosa_jax.strategies.base import Arrays, History, Selection, Strategy


class Random(Strategy):
    def select(
        self, outputs: Arrays, history: History, state: Arrays | None, key: jax.Array, budget: int
    ) -> Selection:
        # The candidates already come in random order.
        return Selection(np.arange(budget), np.zeros(budget))
