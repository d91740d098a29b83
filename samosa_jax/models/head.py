"""A linear classifier on a pretrained encoder's features."""

import flax.linen as nn
import jax

from samosa_jax.models.layers import Dense, TrainMode
from samosa_jax.models.resnet import Outputs

GAIN = 12.0  # features have length 1, which would need large weights and a large learning rate


class Head(nn.Module):
    num_classes: int
    width: int
    extension: nn.Module | None = None  # as in `ResNet18`

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.width,)

    @nn.compact
    def __call__(self, features: jax.Array, mode: TrainMode | None = None) -> Outputs:
        features = GAIN * features
        outputs = Outputs(Dense(self.num_classes, name="head")(features), features)
        return self.extension(outputs, [features]) if self.extension else outputs
