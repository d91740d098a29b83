"""SAMOSA: picks the images on which a SAM-trained and an SGD-trained network disagree most.

SAM fits atypical images better than SGD does, so the gap between the two finds them. Both
networks have an extra class for the unknowns, which keeps irrelevant images out of the picks.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from pydantic import NonNegativeFloat

from samosa_jax.models import Outputs
from samosa_jax.strategies.base import Arrays, History, NetworkStrategy, Selection, top
from samosa_jax.training.networks import Network, Readout


def samis_p(sam_probabilities: jax.Array, sgd_probabilities: jax.Array) -> jax.Array:
    """The L1 distance between two networks' probabilities, [..., classes] to [...]."""
    return jnp.abs(sam_probabilities - sgd_probabilities).sum(-1)


class Samosa(NetworkStrategy):
    rho: NonNegativeFloat = 0.05

    def readouts(self) -> Mapping[str, Readout]:
        # At rho = 0, the control of two SGD networks, the second pass would change nothing.
        return {
            "sgd": Readout(Network("sgd", open_set=True, width=self.width)),
            "sam": Readout(Network("sam", open_set=True, width=self.width, rho=self.rho or None)),
        }

    def summarize(self, outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
        sam, sgd = outputs["sam"].logits, outputs["sgd"].logits
        unknown = len(sam) - 1
        return {
            "score": samis_p(jax.nn.softmax(sam), jax.nn.softmax(sgd)),
            "accepted": (sam.argmax() != unknown) & (sgd.argmax() != unknown),
        }

    def select(
        self, outputs: Arrays, history: History, state: Arrays | None, key: jax.Array, budget: int
    ) -> Selection:
        scores, accepted = np.asarray(outputs["score"]), np.asarray(outputs["accepted"])
        # Rejected images fill a shortfall, highest score first in every variant.
        picks = top(np.where(accepted, self._priority(scores), scores), budget, accepted).picks
        return Selection(picks, scores[picks])

    def _priority(self, scores: np.ndarray) -> np.ndarray:
        return scores


class SamosaL(Samosa):
    """Picks the accepted images with the lowest scores: the most typical ones."""

    def _priority(self, scores: np.ndarray) -> np.ndarray:
        return -scores
