"""Convolution, BatchNorm, shortcut and ReLU as one operation."""

from samosa_jax.ops.conv_bn import Layer, conv_bn_eval, conv_bn_train
from samosa_jax.ops.geometry import Geometry

__all__ = ["Geometry", "Layer", "conv_bn_eval", "conv_bn_train"]
