"""MQNet (Park et al., 2022): a small network learns to weigh purity against informativeness."""

from collections.abc import Mapping
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from pydantic import PositiveFloat, PositiveInt

from samosa_jax.config import TrainConfig
from samosa_jax.data.augment import NO_AUGMENTATION
from samosa_jax.models import Outputs, TrainMode
from samosa_jax.seeds import Seed
from samosa_jax.strategies.base import Arrays, History, NetworkStrategy, Selection, top
from samosa_jax.strategies.csi import Csi
from samosa_jax.strategies.learning_loss import LossNetwork
from samosa_jax.strategies.tools.distances import blocks, l2_normalize
from samosa_jax.strategies.tools.ranking import ranking_loss
from samosa_jax.strategies.tools.statistics import host_rng
from samosa_jax.strategies.uncertainty import least_confidence
from samosa_jax.training.device_dataset import DeviceDataset
from samosa_jax.training.devices import Devices
from samosa_jax.training.fit import Job, fit
from samosa_jax.training.learner import Batch, Learner, Variables
from samosa_jax.training.networks import Readout
from samosa_jax.training.optimizers import Sgd
from samosa_jax.training.timetable import Examples, Timetable


class MetaNet(nn.Module):
    """A score that rises with both of its two inputs, because no weight can be negative."""

    input_shape = (3,)

    @nn.compact
    def __call__(self, x: jax.Array, mode: TrainMode | None = None) -> Outputs:
        def layer(x: jax.Array, name: str, size: int) -> jax.Array:
            uniform = nn.initializers.uniform(1)
            kernel = self.param(name, uniform, (x.shape[-1], size))
            return x @ nn.relu(kernel) + self.param(f"{name}_bias", uniform, (size,))

        hidden = nn.sigmoid(layer(x[:, :2], "hidden", 64))
        return Outputs(layer(hidden, "score", 1), hidden)


def meta_loss(outputs: Outputs, batch: Batch, mode: TrainMode) -> jax.Array:
    """The inputs are rows of informativeness, purity, and the target to rank by."""
    return ranking_loss(outputs.logits[:, 0], batch.images[:, 2], mode)


def fit_meta_net(inputs: np.ndarray, targets: np.ndarray, epochs: int, seed: Seed) -> Variables:
    """Plain SGD on batches of 32, in epochs of at least 100 steps."""
    rows = np.resize(np.arange(len(inputs)), max(len(inputs), 3200))
    recipe = TrainConfig(
        epochs=epochs, batch_size=32, learning_rate=1e-3, decay_at=(0.5,), decay=0.1
    )
    data = DeviceDataset(
        np.column_stack([inputs, targets]).astype(np.float32), Devices.local(1), False
    )
    learner = Learner(MetaNet(), NO_AUGMENTATION, Sgd(0, 0), criterion=meta_loss)
    job = Job("meta", learner, Timetable(Examples(rows, rows), recipe, seed), data)
    return fit([job], steps_per_dispatch=100)[0].last


def exp_zscore(values: np.ndarray) -> np.ndarray:
    """The exponential of the z-score, kept within what float32 can multiply."""
    return np.exp(np.minimum((values - values.mean()) / (values.std() or 1), 30))


class Mqnet(NetworkStrategy):
    informativeness: Literal["confidence", "learning_loss"] = "confidence"
    csi_epochs: PositiveInt | None = None
    csi_learning_rate: PositiveFloat = 0.01
    meta_epochs: PositiveInt = 100

    reads_labelled = True
    needs_pixels = True
    needs_complete_queries = True

    def readouts(self) -> Mapping[str, Readout]:
        by_loss = self.informativeness == "learning_loss"
        csi = Csi(
            "csi", width=self.width, epochs=self.csi_epochs, learning_rate=self.csi_learning_rate
        )
        classifier = LossNetwork("loss", width=self.width) if by_loss else self.classifier()
        return {"classifier": Readout(classifier), "csi": Readout(csi)}

    def summarize(self, outputs: Mapping[str, Outputs]) -> Mapping[str, jax.Array]:
        logits, _, extras = outputs["classifier"]
        by_loss = self.informativeness == "learning_loss"
        return {
            "informativeness": extras["loss"]
            if by_loss
            else least_confidence(jax.nn.softmax(logits)),
            "losses": -jax.nn.log_softmax(logits),  # by the label that the image turns out to have
            "projection": outputs["csi"].features,
        }

    def select(
        self, outputs: Arrays, history: History, state: Arrays | None, key: jax.Array, budget: int
    ) -> Selection:
        projections = l2_normalize(outputs["projection"])
        knowns = l2_normalize(history.outputs["projection"][history.is_known])
        parts = blocks(len(projections), len(knowns))
        purity = np.concatenate([(projections[part] @ knowns.T).max(1) for part in parts])
        informativeness = outputs["informativeness"]
        inputs = np.column_stack([exp_zscore(informativeness), exp_zscore(purity)])
        if state is None:
            raw = self.informativeness == "confidence"
            scores = (informativeness if raw else inputs[:, 0]) + inputs[:, 1]
        else:
            # The last query's images are worth their loss before the update, or 0 if unknown.
            answers = history.labels[history.queries == history.round]
            targets = np.pad(state["losses"], ((0, 0), (0, 1)))[np.arange(len(answers)), answers]
            seed = Seed(str(host_rng(key).integers(2**62)))
            meta = fit_meta_net(state["inputs"], targets, self.meta_epochs, seed)
            scores = np.asarray(_meta_scores(meta, inputs))
        picks, scores, _ = top(scores, budget)
        return Selection(
            picks, scores, {"inputs": inputs[picks], "losses": outputs["losses"][picks]}
        )


@jax.jit
def _meta_scores(variables: Variables, inputs: jax.Array) -> jax.Array:
    return jnp.ravel(MetaNet().apply(variables, inputs)[0])
