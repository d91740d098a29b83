"""The gradients that are written by hand, against the ones that JAX derives."""

import os
import subprocess

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import command

from samosa_jax.models.batch_norm import normalize
from samosa_jax.models.convolution import convolve
from samosa_jax.training import cpu


def with_gradients(fn, inputs, options=None):
    def run(*inputs):
        output, pull_back = jax.vjp(fn, *inputs)
        return output, pull_back(jnp.cos(jnp.arange(output.size)).reshape(output.shape))

    return jax.jit(run, compiler_options=options)(*inputs)


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        *(((3, 8, 8, 5), size, stride) for size in (1, 3, 7) for stride in (1, 2)),
        *(((2, 7, 10, 17), size, 2) for size in (1, 3)),
        *(((4, 1, 1, 32), 3, stride) for stride in (1, 2)),
        ((70, 64, 64, 16), 3, 1),  # large enough to go in parts
    ],
)
def test_convolution_equals_xlas(shape, size, stride):
    rng = np.random.default_rng(0)
    inputs = [np.float32(rng.normal(size=each)) for each in (shape, (size, size, shape[-1], 6))]

    def xla(x, kernel):
        layout = ("NHWC", "HWIO", "NHWC")
        padding = [(size // 2, size // 2)] * 2
        return jax.lax.conv_general_dilated(x, kernel, [stride] * 2, padding, None, None, layout)

    expected = jax.tree.leaves(with_gradients(xla, inputs))
    for options in (None, cpu.compiler_options()):
        ours = with_gradients(lambda x, kernel: convolve(x, kernel, stride), inputs, options)
        for found, right in zip(jax.tree.leaves(ours), expected, strict=True):
            np.testing.assert_allclose(found, right, atol=1e-4 * np.abs(right).max())


@pytest.mark.parametrize(("relu", "shape"), [(True, (6, 4, 4, 8)), (False, (6, 3, 5, 70))])
def test_batch_norm_on_a_padded_batch_equals_the_formula_on_the_real_images(relu, shape):
    rng = np.random.default_rng(0)
    shapes = (shape, shape[-1:], shape[-1:], shape)
    inputs = [np.float32(rng.normal(1, 2, each)) for each in shapes]

    def ours(x, scale, bias, shortcut):
        return normalize(x, scale, bias, shortcut, np.arange(6) < 4, None, relu)[0][:4]

    def formula(x, scale, bias, shortcut):
        y = jax.nn.standardize(x[:4], (0, 1, 2), epsilon=1e-5) * scale + bias + shortcut[:4]
        return jax.nn.relu(y) if relu else y

    found, expected = with_gradients(ours, inputs), with_gradients(formula, inputs)
    chex.assert_trees_all_close(found, expected, atol=1e-4)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs CPU affinity")
def test_programs_cached_on_one_core_do_not_abort_a_run_on_more(tmp_path):
    flags = ["--config.query.rounds=0", "--config.model.width=16", "--config.train.epochs=1"]
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    for name, prefix in (("one", one_core), ("all", [])):
        result = subprocess.run(
            [*prefix, *command(tmp_path / name, *flags)],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
