"""The gradients that are written by hand, against the ones that JAX derives."""

import os
import subprocess

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import command

from samosa_jax.models import batch_norm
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
    fast = cpu.compiler_options()
    for options, dtype, error in ((None, "f4", 1e-4), (fast, "f4", 1e-4), (fast, "bfloat16", 0.03)):

        def ours(x, kernel, dtype=dtype):
            return convolve(x.astype(dtype), kernel.astype(dtype), stride).astype("f4")

        found = jax.tree.leaves(with_gradients(ours, inputs, options))
        for each, right in zip(found, expected, strict=True):
            np.testing.assert_allclose(each, right, atol=error * np.abs(right).max())


@pytest.mark.parametrize(
    ("relu", "shape", "layout"),
    [
        (True, (6, 4, 4, 8), batch_norm.AlongRows),
        (False, (6, 3, 5, 70), batch_norm.AlongRows),
        (True, (6, 5, 3, 9), batch_norm.Plain),  # as on a GPU or TPU
    ],
)
def test_padded_batch_norm_equals_the_formula_on_the_real_images(relu, shape, layout, monkeypatch):
    monkeypatch.setattr(batch_norm, "AlongRows", layout)
    rng = np.random.default_rng(0)
    shapes = (shape, shape[-1:], shape[-1:], shape)
    inputs = [np.float32(rng.normal(1, 2, each)) for each in shapes]

    def ours(x, scale, bias, shortcut):
        return batch_norm.normalize(x, scale, bias, shortcut, np.arange(6) < 4, None, relu)[0][:4]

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
