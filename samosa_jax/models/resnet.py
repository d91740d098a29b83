"""The ResNet-18 that both papers use: a 3x3 stem and no max-pool, at any width."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.core import FrozenDict

from samosa_jax.models.layers import BatchNorm, Conv, Dense, TrainMode, dropout
from samosa_jax.ops import Geometry


class Outputs(NamedTuple):
    logits: jax.Array  # float32 [..., classes]
    features: jax.Array  # float32 [..., 8 * width]
    extras: Mapping[str, jax.Array] = FrozenDict()  # from a method's own heads


class BasicBlock(nn.Module):
    features: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, mode: TrainMode | None) -> jax.Array:
        conv1 = Conv(self.features, Geometry(3, self.stride, 1), name="conv1")
        y = BatchNorm(name="bn1")(conv1, x, mode)
        if x.shape != y.shape:
            projection = Conv(self.features, Geometry(1, self.stride, 0), name="shortcut_conv")
            x = BatchNorm(relu=False, name="shortcut_bn")(projection, x, mode)
        conv2 = Conv(self.features, Geometry(3, 1, 1), name="conv2")
        return BatchNorm(name="bn2")(conv2, y, mode, shortcut=x)


class ResNet18(nn.Module):
    """Takes pixels from 0 to 255, [batch, side, side, 3], and normalises them itself."""

    num_classes: int
    width: int = 16
    dropout: float = 0.0
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)
    dtype: str = "float32"  # of the activations; weights, statistics and the head stay float32
    imagenet_stem: bool = False  # 7x7 at stride 2, then a max-pool
    input_size: int | None = None  # images are resized to this side, on the device
    frozen_stages: int = 0  # no gradient reaches these, or the stem before them
    extension: nn.Module | None = None  # (Outputs, each stage's pooled features) to Outputs

    input_shape: ClassVar[tuple[int, ...]] = (32, 32, 3)  # any side gives the same weights

    def frozen_modules(self) -> tuple[str, ...]:
        blocks = [f"block{stage}_{i}" for stage in range(self.frozen_stages) for i in range(2)]
        return ("stem_conv", "stem_bn", *blocks) if blocks else ()

    @nn.compact
    def __call__(self, images: jax.Array, mode: TrainMode | None = None) -> Outputs:
        # Along whole rows, since a last axis of three channels does not vectorise.
        mean, std = (
            np.tile(np.array(each, "f4"), images.shape[2]) for each in (self.mean, self.std)
        )
        x = ((images.reshape(-1, len(mean)) / 255 - mean) / std).reshape(images.shape)
        if self.input_size:
            x = jax.image.resize(x, (len(x), self.input_size, self.input_size, 3), "bilinear")
        geometry = Geometry(7, 2, 3) if self.imagenet_stem else Geometry(3, 1, 1)
        stem = Conv(self.width, geometry, name="stem_conv")
        x = BatchNorm(name="stem_bn")(stem, x.astype(self.dtype), mode)
        if self.imagenet_stem:
            x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        pooled = []
        for stage in range(4):
            for block in range(2):
                stride = 2 if stage > 0 and block == 0 else 1
                x = BasicBlock(self.width << stage, stride, name=f"block{stage}_{block}")(x, mode)
            x = jax.lax.stop_gradient(x) if stage < self.frozen_stages else x
            pooled.append(_average_pool(x, mode))
        logits = Dense(self.num_classes, name="head")(dropout(pooled[-1], self.dropout, mode))
        outputs = Outputs(logits, pooled[-1])
        return self.extension(outputs, pooled) if self.extension else outputs


def _average_pool(x: jax.Array, mode: TrainMode | None) -> jax.Array:
    """Padding gives ones: a loss that normalises zeros would have NaN in its gradient."""
    features = x.astype(jnp.float32).mean((1, 2))
    return features if mode is None else jnp.where(mode.mask[:, None], features, 1)
