"""LfOSA (Ning et al., 2022): picks the images that a detector most surely calls known."""

import dataclasses
from collections.abc import Mapping

import flax.linen as nn
import jax
import numpy as np

from samosa_jax.models import Outputs, TrainMode
from samosa_jax.models.layers import Dense
from samosa_jax.strategies.base import Arrays, History, NetworkStrategy, Selection
from samosa_jax.strategies.tools.statistics import high_posterior, host_rng
from samosa_jax.training.learner import Batch, Learner, cross_entropy
from samosa_jax.training.networks import Network, Readout
from samosa_jax.training.timetable import Timetable

TEMPERATURE = 0.5


class Bottleneck(nn.Module):
    """Replaces the head with two linear layers that meet in two dimensions."""

    @nn.compact
    def __call__(self, outputs: Outputs, stages: list[jax.Array]) -> Outputs:
        return outputs._replace(logits=Dense(outputs.logits.shape[-1])(Dense(2)(outputs.features)))


@dataclasses.dataclass(frozen=True)
class TemperedLearner(Learner):
    def objective(self, outputs: Outputs, batch: Batch, mode: TrainMode) -> jax.Array:
        return mode.share_of_mean(cross_entropy(outputs.logits / TEMPERATURE, batch.labels))


class Detector(Network):
    def learner(self, plain: Learner, table: Timetable, needed: list[Learner]) -> Learner:
        return plain.become(TemperedLearner, model=plain.model.clone(extension=Bottleneck()))


class Lfosa(NetworkStrategy):
    def readouts(self) -> Mapping[str, Readout]:
        return {"detector": Readout(Detector("lfosa", open_set=True, width=self.width))}

    def summarize(self, outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
        logits = outputs["detector"].logits
        return {"class": logits.argmax(), "logit": logits.max()}

    def select(
        self, outputs: Arrays, history: History, state: Arrays | None, key: jax.Array, budget: int
    ) -> Selection:
        classes, logits, rng = outputs["class"], outputs["logit"], host_rng(key)
        scores, accepted = np.zeros(len(classes)), classes < history.num_known
        for label in np.unique(classes[accepted]):
            if (group := classes == label).sum() > 1:
                scores[group] = high_posterior(logits[group], rng)
        # Posteriors saturate, so the logit breaks ties.
        picks = np.lexsort((-logits, ~accepted, -scores))[:budget]
        return Selection(picks, scores[picks])
