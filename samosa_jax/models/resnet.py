"""The ResNet-18 that both papers use: a 3x3 stem and no max-pool, at any width."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from samosa_jax.models.layers import BatchNorm, Conv, Dense, TrainMode, dropout


class Outputs(NamedTuple):
    logits: jax.Array  # float32 [..., classes]
    features: jax.Array  # float32 [..., 8 * width]


class BasicBlock(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, mode: TrainMode | None) -> jax.Array:
        y = Conv(self.features, stride=self.stride, name="conv1")(x)
        y = Conv(self.features, name="conv2")(BatchNorm(name="bn1")(y, mode))
        if x.shape != y.shape:
            x = Conv(self.features, size=1, stride=self.stride, name="shortcut_conv")(x)
            x = BatchNorm(relu=False, name="shortcut_bn")(x, mode)
        return BatchNorm(name="bn2")(y, mode, shortcut=x)


class ResNet18(nn.Module):
    """Takes pixels from 0 to 255, [batch, side, side, 3], and normalises them itself."""

    num_classes: int
    width: int = 16
    dropout: float = 0.0
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)
    dtype: str = "float32"  # of the activations; weights, statistics and the head stay float32

    @nn.compact
    def __call__(self, images: jax.Array, mode: TrainMode | None = None) -> Outputs:
        x = ((images / 255 - jnp.array(self.mean)) / jnp.array(self.std)).astype(self.dtype)
        x = BatchNorm(name="stem_bn")(Conv(self.width, name="stem_conv")(x), mode)
        for stage in range(4):
            for block in range(2):
                stride = 2 if stage > 0 and block == 0 else 1
                x = BasicBlock(self.width << stage, stride, name=f"block{stage}_{block}")(x, mode)
        features = x.astype(jnp.float32).mean((1, 2))
        logits = Dense(self.num_classes, name="head")(dropout(features, self.dropout, mode))
        return Outputs(logits, features)
