"""Flax modules."""

from samosa_jax.models.layers import TrainMode
from samosa_jax.models.resnet import Outputs, ResNet18

__all__ = ["Outputs", "ResNet18", "TrainMode"]
