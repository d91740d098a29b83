import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from samosa_jax import sam


def step(optimizer, loss, params):
    grad_fn = jax.grad(loss)
    updates, _ = optimizer.update(grad_fn(params), optimizer.init(params), params, grad_fn=grad_fn)
    return optax.apply_updates(params, updates)


def bowl(params):
    return (3 * params["a"] ** 2 + 2 * params["b"] ** 2) / 2


START = {"a": jnp.array(1.0), "b": jnp.array(2.0)}


def test_one_jitted_step_equals_a_hand_calculation():
    # g = (3, 4), so rho = 0.5 moves to (1.3, 2.4), where the gradient is (3.9, 4.8).
    # Decay acts on the unmoved weights and adds (0.1, 0.2).
    optimizer = optax.chain(sam(0.5), optax.add_decayed_weights(0.1), optax.sgd(0.1))
    after = jax.jit(lambda params: step(optimizer, bowl, params))(START)
    np.testing.assert_allclose([after["a"], after["b"]], [0.6, 1.5], rtol=1e-6)


def test_clipping_acts_on_the_perturbed_gradient():
    after = step(optax.chain(sam(0.5), optax.clip(4.0), optax.sgd(1.0)), bowl, START)
    np.testing.assert_allclose([after["a"], after["b"]], [1 - 3.9, 2 - 4.0], rtol=1e-6)


def test_a_zero_gradient_stays_finite():
    at_minimum = {"a": jnp.array(0.0), "b": jnp.array(0.0)}
    assert step(optax.chain(sam(0.05), optax.sgd(0.1)), bowl, at_minimum) == at_minimum


def test_a_missing_grad_fn_is_named():
    with pytest.raises(ValueError, match="grad_fn"):
        sam().update(START, sam().init(START), START)
