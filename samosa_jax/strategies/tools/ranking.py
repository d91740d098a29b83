"""Losses that teach a network to order images by another network's loss."""

import jax
import jax.numpy as jnp

from samosa_jax.models import TrainMode


def ranking_loss(
    predicted: jax.Array, true: jax.Array, mode: TrainMode, logistic: bool = False
) -> jax.Array:
    """This device's share of a hinge, or a logistic loss, over pairs of the batch's images.

    The first real image is paired with the last, the second with the last but one, and so on.
    """
    predicted, true, mask = map(mode.gather, (predicted, jax.lax.stop_gradient(true), mode.mask))
    index, count = jnp.arange(len(mask)), mask.sum()
    partner, paired = count - 1 - index, index < count // 2
    margin = jnp.where(true > true[partner], 1, -1) * (predicted - predicted[partner])
    losses = jax.nn.softplus(-margin) if logistic else jax.nn.relu(1 - margin)
    return mode.share_of(jnp.where(paired, losses, 0).sum() / jnp.maximum(count // 2, 1))
