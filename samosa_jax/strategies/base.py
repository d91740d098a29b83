"""The contract between a strategy and the engine."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np

from samosa_jax.config import Settings
from samosa_jax.models import Outputs
from samosa_jax.training.networks import Readout

Arrays = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class History:
    """Every answer so far. It holds nothing about the pool's labels."""

    num_known: int  # K, which is also the answer "unknown"
    rows: np.ndarray
    labels: np.ndarray
    queries: np.ndarray  # the query that brought each answer, counted from 1; 0 for the initial set

    @classmethod
    def start(cls, num_known: int, rows: np.ndarray, labels: np.ndarray) -> "History":
        return cls(num_known, rows, labels, np.zeros(len(rows), int))

    @property
    def round(self) -> int:
        return int(self.queries.max(initial=0))

    @property
    def is_known(self) -> np.ndarray:
        return self.labels < self.num_known

    def after(self, rows: np.ndarray, labels: np.ndarray) -> "History":
        """This history and the answers to one more query."""
        return History(
            self.num_known,
            np.concatenate([self.rows, rows]),
            np.concatenate([self.labels, labels]),
            np.concatenate([self.queries, np.full(len(rows), self.round + 1)]),
        )


class Selection(NamedTuple):
    picks: np.ndarray  # positions among the candidates, best first
    scores: np.ndarray  # one for each pick
    state: Arrays | None = None  # comes back in the next round, also after a resume


class Strategy(Settings, abc.ABC):
    """Declares networks, reduces their outputs image by image, and selects. It trains nothing.

    A strategy's fields are its options, which users set as `strategy.NAME`.
    """

    def readouts(self) -> Mapping[str, Readout]:
        """The networks to run over the candidates, under names of the strategy's choosing."""
        return {}

    def augments_candidates(self) -> bool:
        """Whether the networks see one shared random view of each candidate, or the image."""
        return False

    def summarize(self, outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
        """What `select` needs to know of one candidate. Runs vmapped and jitted."""
        return {name: each.logits for name, each in outputs.items()}

    @abc.abstractmethod
    def select(
        self, outputs: Arrays, history: History, state: Arrays | None, key: jax.Array, budget: int
    ) -> Selection:
        """Chooses `budget` distinct candidates, on the host and without side effects.

        Args:
            outputs: The summaries, stacked over the candidates. These come in random order, so
                a stable sort breaks ties fairly, and there are at least `budget` of them.
            history: The answers so far.
            state: What the last round's selection returned, or None.
            key: For this selection alone.
            budget: At least 1.
        """
