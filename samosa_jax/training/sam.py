"""Sharpness-aware minimisation (Foret et al., 2021) as an optax transformation."""

from collections.abc import Callable
from typing import Any

import optax


def sam(rho: float = 0.05) -> optax.GradientTransformationExtraArgs:
    """Replaces a gradient g at w with the gradient at w + rho * g / |g|.

    Put it at the head of a chain, so that clipping, decay and momentum act on the new gradient:

        optimizer = optax.chain(sam(0.05), optax.add_decayed_weights(5e-4), optax.sgd(0.01, 0.9))
        grad_fn = jax.grad(lambda params: loss(params, batch))
        updates, state = optimizer.update(grad_fn(params), state, params, grad_fn=grad_fn)

    One call perturbs and descends, so the perturbed weights are never seen outside it. `grad_fn`
    returns gradients alone, so BatchNorm statistics can move on the caller's first pass only.
    Across devices, both gradients must already be summed: the norm is then global too.
    """

    def update(
        updates: optax.Updates,
        state: optax.OptState,
        params: optax.Params | None = None,
        *,
        grad_fn: Callable[[optax.Params], optax.Updates] | None = None,
        **_: Any,
    ) -> tuple[optax.Updates, optax.OptState]:
        if params is None or grad_fn is None:
            raise ValueError("sam needs both: update(grads, state, params, grad_fn=grad_fn).")
        # The small constant keeps a zero gradient finite.
        step = rho / (optax.tree.norm(updates) + 1e-12)
        return grad_fn(optax.apply_updates(params, optax.tree.scale(step, updates))), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)
