"""How a method declares the networks that it needs."""

import dataclasses
from typing import ClassVar, Literal, NamedTuple

import flax.linen as nn
import numpy as np

from samosa_jax.training.batch import Loss, classification_loss
from samosa_jax.training.learner import Learner, Variables
from samosa_jax.training.timetable import Examples, Timetable


class RoundData(NamedTuple):
    """What a round's networks may train on."""

    labelled: Examples  # an unknown's label is the number of known classes
    pool: np.ndarray = np.zeros(0, int)
    candidates: np.ndarray = np.zeros(0, int)  # the part of the pool that the query chooses from


@dataclasses.dataclass(frozen=True)
class Network:
    """A network that is trained afresh in each round that needs it.

    The name decides its initial weights, order and augmentation. A network that is asked for
    twice is trained once. A subclass changes how it trains, starting from the plain way.
    """

    name: str
    open_set: bool = False  # also trains on the unknowns, as one more class
    rho: float | None = None  # SAM's radius, or None for SGD
    width: int | None = None  # None takes model.width, or model.detector_width
    _: dataclasses.KW_ONLY
    dropout: float | None = None  # None takes model.dropout
    loss: Loss = classification_loss
    extension: nn.Module | None = None  # more heads: (Outputs, each stage's features) to Outputs

    # True if it uses no label. It then trains once, for all runs with the same data and seed.
    shared: ClassVar[bool] = False
    relative_cost: ClassVar[float] = (
        1  # of an image in a step, against a plain one, for time estimates
    )

    def num_logits(self, num_known: int) -> int:
        return num_known + self.open_set

    def needs(self) -> tuple["Network", ...]:
        """Networks to train first."""
        return ()

    def learner(self, plain: Learner, table: Timetable, needed: list[Learner]) -> Learner:
        return plain

    def timetable(self, plain: Timetable, round_data: RoundData) -> Timetable:
        return plain

    def start(self, needed: list[Variables], num_images: int) -> Variables:
        """Variables to lay over the random ones, given the last weights of what it needs."""
        return {}


TARGET = Network("target")
OPEN_SET_CLASSIFIER = Network("classifier", open_set=True)  # a labelling project's target


def average_name(network_name: str) -> str:
    return f"{network_name}-average"


class Readout(NamedTuple):
    """A network, and which of its weights to run.

    "average" is the mean of its late snapshots, with recomputed BatchNorm statistics.
    "snapshots" runs each of them, and stacks the outputs from earliest to latest. With `views`,
    the outputs for the image and for that many augmented views of it are stacked. With
    `dropout_samples`, the logits alone are stacked, under that many masks that all images share.
    """

    network: Network
    weights: Literal["last", "average", "snapshots"] = "last"
    views: int = 0
    dropout_samples: int = 0
