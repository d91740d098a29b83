"""The contract between a strategy and the trainer."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import jax
import numpy as np

from samosa_jax.config import Settings, Width
from samosa_jax.errors import SamosaError
from samosa_jax.models import Outputs
from samosa_jax.training.networks import TARGET, Network, Readout

Arrays = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class History:
    """Every answer so far. It holds nothing about the pool's labels."""

    num_known: int  # K, which is also the answer "unknown"
    rows: np.ndarray
    labels: np.ndarray
    queries: np.ndarray  # the query that brought each answer, counted from 1; 0 for the initial set
    outputs: Arrays = dataclasses.field(default_factory=dict)  # see `Strategy.reads_labelled`

    @classmethod
    def start(cls, num_known: int, rows: np.ndarray, labels: np.ndarray) -> "History":
        return cls(num_known, rows, labels, np.zeros(len(rows), int))

    @property
    def round(self) -> int:
        return int(self.queries.max(initial=0))

    @property
    def is_known(self) -> np.ndarray:
        return self.labels < self.num_known

    @property
    def last_precision(self) -> float:
        """The share of known classes among the last query's answers; 1 before any query."""
        return float(self.is_known[self.queries == self.round].mean()) if self.round else 1.0

    def only(self, kept: np.ndarray) -> "History":
        """The answers at those positions, or under that mask."""
        return History(self.num_known, self.rows[kept], self.labels[kept], self.queries[kept])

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


def top(scores: np.ndarray, budget: int, accepted: np.ndarray | None = None) -> Selection:
    """The highest scores, with those that are not `accepted` only to fill a shortfall."""
    scores = np.asarray(scores)
    if scores.ndim != 1:
        raise SamosaError(f"top takes one score for each candidate, not the shape {scores.shape}.")
    # Negating an integer can wrap around. Inverting its bits reverses the order exactly.
    descending = ~scores if scores.dtype.kind in "biu" else -scores
    rejected = np.zeros(len(scores), bool) if accepted is None else np.logical_not(accepted)
    rows = np.arange(len(scores))
    if 0 < budget < len(best := descending[~rejected]):  # only those that can be picked are sorted
        rows = np.flatnonzero(~rejected & ~(descending > np.partition(best, budget)[budget]))
    picks = rows[np.lexsort((descending[rows], rejected[rows]))[:budget]]
    return Selection(picks, scores[picks])


class Strategy(Settings, abc.ABC):
    """Declares networks, reduces their outputs image by image, and selects. It trains nothing.

    A strategy's fields are its options, which users set as `strategy.NAME`.
    """

    # Scores each image as it is, whatever query.augment says.
    clean_view: ClassVar[bool] = False
    # Also gets the labelled images' summaries, as `history.outputs`.
    reads_labelled: ClassVar[bool] = False
    # Gets the candidates' true labels, as `outputs["true_label"]`. Only a diagnostic may.
    peeks_at_pool_labels: ClassVar[bool] = False
    # Cannot run on features.
    needs_pixels: ClassVar[bool] = False
    # Needs an answer to every pick before the next query, which a person need not give.
    needs_complete_queries: ClassVar[bool] = False
    # False if it reads features alone, and so can start with no labels where those are frozen.
    needs_labels: ClassVar[bool] = True

    def readouts(self) -> Mapping[str, Readout]:
        """The networks to run over the candidates, under names of the strategy's choosing."""
        return {}

    def summarize(self, outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
        """What `select` needs to know of one candidate. Runs vmapped and jitted."""
        return {name: each.logits for name, each in outputs.items()}

    def for_data(self, num_rows: int) -> Self:
        """Checks the options against a training set of that size, and fills in any left open."""
        return self

    def look_up(self, rows: np.ndarray) -> Arrays:
        """More `outputs` for the candidates at `rows`, from elsewhere than a network."""
        return {}

    def needs_known_label(self, on_features: bool = True) -> bool:
        """Whether its scores mean nothing until an image of a known class is labelled."""
        return bool(self.readouts()) and (self.needs_labels or not on_features)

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


class NetworkStrategy(Strategy):
    """A strategy with selectors of its own."""

    width: Width | None = None  # None takes model.width, or model.detector_width

    def classifier(self) -> Network:
        """A plain network on the known classes: the target itself, unless `width` is set."""
        return TARGET if self.width is None else Network("selector", width=self.width)


class FeatureStrategy(NetworkStrategy):
    """Selects by the geometry of a classifier's features, the labelled images' included."""

    reads_labelled = True
    needs_labels = False

    def readouts(self) -> Mapping[str, Readout]:
        return {"classifier": Readout(self.classifier())}

    def summarize(self, outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
        return {"features": outputs["classifier"].features}


class TopScore(Strategy):
    """The plain case: gives each candidate a score, and picks the highest."""

    @abc.abstractmethod
    def score(self, outputs: Mapping[str, Outputs]) -> jax.Array:
        """One candidate's score, from its outputs by readout. Runs vmapped and jitted."""

    def summarize(self, outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
        return {"score": self.score(outputs)}

    def select(
        self, outputs: Arrays, history: History, state: Arrays | None, key: jax.Array, budget: int
    ) -> Selection:
        return top(outputs["score"], budget)
