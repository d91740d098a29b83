"""How a method declares the networks that it needs."""

import dataclasses
from typing import Literal, NamedTuple


@dataclasses.dataclass(frozen=True)
class Network:
    """A network that is trained afresh in each round that needs it.

    The name decides its initial weights, order and augmentation. A network that is asked for
    twice is trained once.
    """

    name: str
    open_set: bool = False  # also trains on the unknowns, as one more class
    rho: float | None = None  # SAM's radius, or None for SGD
    width: int | None = None  # None takes model.width


TARGET = Network("target")


class Readout(NamedTuple):
    """A network, and which of its weights to run.

    "average" is the mean of its late snapshots, with recomputed BatchNorm statistics.
    "snapshots" runs each of them, and stacks the outputs from earliest to latest.
    """

    network: Network
    weights: Literal["last", "average", "snapshots"] = "last"
