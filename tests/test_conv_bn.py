"""The fused operation and its written-out gradient, against the formula that JAX differentiates."""

import functools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import command
from jax.sharding import Mesh, PartitionSpec

from samosa_jax.ops import Geometry, Layer, conv_bn_eval, conv_bn_train, cpu

PLAIN, MASK = Geometry(3, 1, 1), np.array([True, True, False, True, True, False])
assert_close = functools.partial(chex.assert_trees_all_close, atol=2e-4, rtol=1e-4)


@pytest.fixture(params=["kernels", "definition"])
def backend(request, monkeypatch):
    """The definition is what a GPU or TPU runs."""
    if request.param == "definition":
        monkeypatch.setattr(cpu, "available", lambda: False)
    jax.clear_caches()
    yield request.param
    jax.clear_caches()


def random_inputs(geometry=PLAIN, seed=0, channels=9):
    rng, sides = np.random.default_rng(seed), map(geometry.output_side, (7, 10))
    kernel = (geometry.size, geometry.size, 5, channels)
    shapes = (6, 7, 10, 5), kernel, channels, channels, (6, *sides, channels)
    x, *layer, shortcut = (np.float32(rng.normal(0.3, 1, shape)) for shape in shapes)
    return x, Layer(*layer), shortcut


def convolve(x, kernel, geometry=PLAIN):
    layout = ("NHWC", "HWIO", "NHWC")
    if geometry.input_dilation > 1:  # as Flax's ConvTranspose
        return jax.lax.conv_transpose(x, kernel, (2, 2), "SAME", dimension_numbers=layout)
    strides, padding = [geometry.stride] * 2, [(geometry.padding,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)


def formula(x, layer, shortcut, geometry=PLAIN, relu=True):
    z = convolve(x[MASK], layer.kernel, geometry)
    y = jax.nn.standardize(z, (0, 1, 2), epsilon=1e-5) * layer.scale + layer.bias + shortcut[MASK]
    return jax.nn.relu(y) if relu else y


def train(x, layer, shortcut, geometry=PLAIN, relu=True):
    return conv_bn_train(x, layer, shortcut, MASK, geometry=geometry, relu=relu)[0][MASK]


def with_gradients(fn):
    def run(*inputs):
        output, pull_back = jax.vjp(fn, *inputs)
        return output, pull_back(jnp.cos(jnp.arange(output.size)).reshape(output.shape))

    return jax.jit(run)


@pytest.mark.parametrize(
    ("geometry", "relu"),
    [(PLAIN, True), (Geometry(1, 2, 0), False), (Geometry(4, 2, 1).transposed(), True)],
)
def test_a_padded_batch_equals_the_formula_on_the_real_images(geometry, relu, backend):
    ours, theirs = (functools.partial(f, geometry=geometry, relu=relu) for f in (train, formula))
    inputs = random_inputs(geometry)
    assert_close(with_gradients(ours)(*inputs), with_gradients(theirs)(*inputs))
    assert ("samosa_" in jax.jit(ours).lower(*inputs).as_text()) == (backend == "kernels")


def test_statistics_are_the_real_images_and_padding_gives_zeros(backend):
    x, layer, shortcut = random_inputs()
    x[~MASK] = np.nan
    y, mean, var = conv_bn_train(x, layer, shortcut, MASK, geometry=PLAIN)
    z = np.asarray(convolve(x[MASK], layer.kernel))
    assert_close((mean, var), (z.mean((0, 1, 2)), z.var((0, 1, 2), ddof=1)))
    assert not y[~MASK].any()


def test_evaluation_and_its_gradient_equal_the_formula(backend):
    mean, var = np.linspace(-1, 1, 9, dtype="f4"), np.linspace(20, 50, 9, dtype="f4")

    def plain(x, layer, shortcut):
        normalized = (convolve(x, layer.kernel) - mean) / np.sqrt(var + 1e-5)
        return jax.nn.relu(normalized * layer.scale + layer.bias + shortcut)

    ours = functools.partial(conv_bn_eval, mean=mean, var=var, geometry=PLAIN)
    inputs = random_inputs()
    assert_close(ours(*inputs), plain(*inputs))
    assert_close(with_gradients(ours)(*inputs), with_gradients(plain)(*inputs))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_nan_reaches_the_outputs_and_the_gradients(dtype):
    x, layer, shortcut = random_inputs()
    x[0, 3, 3, 0] = np.nan
    x, shortcut = x.astype(jnp.dtype(dtype)), shortcut.astype(jnp.dtype(dtype))
    y, pull_back = jax.vjp(train, x, layer, shortcut)
    assert jnp.isnan(y).all() and jnp.isnan(pull_back(jnp.ones_like(y))[1].kernel).all()
    evaluated = conv_bn_eval(
        x, layer, shortcut, np.zeros(9, "f4"), np.ones(9, "f4"), geometry=PLAIN
    )
    assert jnp.isnan(evaluated[0, 2:5, 2:5]).all() and jnp.isfinite(evaluated[1:]).all()


def test_other_types_and_broadcast_shapes_are_conformed_or_refused():
    x, layer, shortcut = random_inputs()
    expected = train(x, layer._replace(bias=np.ones(9, "f4")), np.tile(shortcut[:1], (6, 1, 1, 1)))
    with jax.enable_x64():
        wide = jax.tree.map(np.float64, layer._replace(bias=np.ones(1)))
        found = conv_bn_train(x, wide, shortcut[:1], 2 * MASK, geometry=PLAIN)[0][MASK]
    assert_close(found, expected)
    for geometry in (Geometry(3, 2, 1, 2), Geometry(3, 1, 3), Geometry(5, 1, 1)):
        with pytest.raises(ValueError, match="Cannot convolve"):
            train(x, layer, None, geometry)


def test_evaluation_runs_in_threads_in_a_checked_shard_map_and_with_a_symbolic_batch():
    x, layer, _ = random_inputs(channels=43)  # kernels that no other test has compiled

    def evaluate(x):
        return conv_bn_eval(x, layer, None, 0.0, 1.0, geometry=PLAIN)

    with ThreadPoolExecutor(4) as threads:
        first, *others = threads.map(evaluate, [x] * 4)
    mesh, by_image = Mesh(jax.devices()[:2], "batch"), PartitionSpec("batch")
    others.append(
        jax.jit(jax.shard_map(evaluate, mesh=mesh, in_specs=by_image, out_specs=by_image))(x)
    )
    any_batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 7, 10, 5"), "f4")
    others.append(jax.export.export(jax.jit(evaluate))(any_batch).call(x))
    assert_close(*jax.device_get((first, *others)))


def test_vmap_over_networks_and_batches():
    each = [random_inputs(seed=seed) for seed in range(3)]
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
    assert_close(*(jax.vmap(with_gradients(fn))(*stacked) for fn in (train, formula)))


def test_the_gradient_can_be_differentiated():
    x, layer, shortcut = random_inputs()

    def penalty(fn, layer):
        gradient = jax.grad(lambda x: jnp.sin(fn(x, layer, shortcut)).sum())(x)
        return jnp.square(gradient).mean()

    found = (jax.jit(jax.grad(functools.partial(penalty, fn)))(layer) for fn in (train, formula))
    assert_close(*found)


def test_cached_programs_serve_other_processes_even_with_damaged_kernels(tmp_path):
    flags = ["--config.query.rounds=0", "--config.train.epochs=1"]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "1", "SAMOSA_CACHE": str(tmp_path / "cache")}
    compiled = tmp_path / "cache" / "compiled"

    def run(name):
        result = subprocess.run(command(tmp_path / name, *flags), env=env, capture_output=True)
        assert result.returncode == 0, result.stderr
        return {path.name: path.read_bytes() for path in (compiled / "kernels").iterdir()}

    kernels, programs = run("first"), set(compiled.glob("jit_train_steps*"))
    for path in sorted((compiled / "kernels").iterdir())[:3]:
        path.write_bytes(path.read_bytes()[:-9])
    assert run("second") == kernels
    assert programs and set(compiled.glob("jit_train_steps*")) == programs
