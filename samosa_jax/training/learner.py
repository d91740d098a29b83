"""One step of training, SGD or SAM, as a pure function."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from samosa_jax.config import AugmentConfig
from samosa_jax.data.augment import augment
from samosa_jax.models import ResNet18, TrainMode
from samosa_jax.training.sam import sam

Variables = dict[str, Any]  # Flax's {"params": ..., "batch_stats": ...}

_VIEW, _DESCENT, _ASCENT = range(3)  # the uses of an image's key


class TrainState(NamedTuple):
    variables: Variables
    optimizer: optax.OptState


class Batch(NamedTuple):
    images: jax.Array  # uint8 [batch, side, side, 3]
    labels: jax.Array  # int32 [batch]
    mask: jax.Array  # bool [batch], false for padding
    keys: jax.Array  # [batch]
    learning_rate: jax.Array  # rates come as data, so one program serves every schedule
    statistics_rate: jax.Array

    def keys_for(self, use: int) -> jax.Array:
        return jax.vmap(jax.random.fold_in, (0, None))(self.keys, use)


@dataclasses.dataclass(frozen=True)
class Learner:
    """A model and how it learns. Equal learners share their compiled programs.

    The loop in `fit` knows only `init` and `step`, so a method with other losses or optimisers
    brings a learner of its own and no loop.
    """

    model: ResNet18
    augmentation: AugmentConfig
    momentum: float = 0.9
    nesterov: bool = False
    weight_decay: float = 5e-4
    rho: float | None = None  # SAM's radius, or None for SGD

    def init(self, key: jax.Array) -> TrainState:
        return self.start_from(_initial_variables(self.model, key))

    def start_from(self, variables: Variables) -> TrainState:
        return TrainState(variables, self._optimizer().init(variables["params"]))

    def views(self, batch: Batch) -> jax.Array:
        one_view = functools.partial(augment, config=self.augmentation)
        return jax.vmap(one_view)(batch.images, batch.keys_for(_VIEW))

    def step(
        self, state: TrainState, batch: Batch, axis: str | None = None
    ) -> tuple[TrainState, jax.Array]:
        """The next state and the batch's loss. `axis` names the devices that share the batch."""
        images = self.views(batch)
        descent_keys, ascent_keys = batch.keys_for(_DESCENT), batch.keys_for(_ASCENT)

        def local_loss(params: optax.Params, keys: jax.Array) -> tuple[jax.Array, Variables]:
            mode = TrainMode(batch.mask, keys, batch.statistics_rate, axis)
            outputs, statistics = self.model.apply(
                {**state.variables, "params": params}, images, mode, mutable="batch_stats"
            )
            losses = optax.softmax_cross_entropy_with_integer_labels(outputs.logits, batch.labels)
            return jnp.where(batch.mask, losses, 0).sum() / mode.size(), dict(statistics)

        def run_pass(params: optax.Params, keys: jax.Array) -> tuple[Any, jax.Array, Variables]:
            (loss, statistics), grads = jax.value_and_grad(local_loss, has_aux=True)(params, keys)
            if axis:
                loss, grads = jax.lax.psum((loss, grads), axis)
            return grads, loss, statistics

        # SAM's passes draw their own dropout, as in davda54/sam. The one that descends draws
        # what SGD would, so that rho = 0 is SGD.
        params = state.variables["params"]
        first_keys = descent_keys if self.rho is None else ascent_keys
        grads, loss, statistics = run_pass(params, first_keys)
        updates, optimizer = self._optimizer().update(
            grads, state.optimizer, params, grad_fn=lambda moved: run_pass(moved, descent_keys)[0]
        )
        params = optax.tree.add_scale(params, -batch.learning_rate, updates)
        return TrainState({"params": params, **statistics}, optimizer), loss

    def _optimizer(self) -> optax.GradientTransformationExtraArgs:
        """PyTorch's SGD before its learning rate. Decay covers every weight, outside SAM."""
        return optax.chain(
            optax.identity() if self.rho is None else sam(self.rho),
            optax.add_decayed_weights(self.weight_decay),
            optax.trace(self.momentum, self.nesterov),
        )


@functools.partial(jax.jit, static_argnums=0)
def _initial_variables(model: ResNet18, key: jax.Array) -> Variables:
    return dict(model.init(key, jnp.zeros((1, 32, 32, 3), jnp.uint8)))
