"""JAX functions through `ttrt.compile`. Expected values are JAX's, on the CPU."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import psutil
import pytest
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import ttrt
from support import normal
from ttrt.stablehlo.plugin import installed_plugin

SHIFT = normal(6, seed=1)
PARAMS, BATCH = {"dense": {"w": normal(8, 6)}}, (normal(4, 8), np.arange(4, dtype=np.int32))


def nested(params, batch, unused, mode):
    x, ids = batch
    y = jax.nn.relu(x @ params["dense"]["w"] + SHIFT)
    y = lax.fori_loop(0, ids[3], lambda _, y: y * 0.5 + 1, y)
    return {"y": y if mode == "plain" else -y, "more": [ids * 2, y > 2]}


@pytest.fixture(scope="module")
def model():
    return ttrt.compile(nested, PARAMS, BATCH, normal(3), mode="plain", weights=["params"])


def test_arguments_and_results_keep_their_structure(model):
    batch = normal(4, 8, seed=2), BATCH[1]
    found, expected = (f(PARAMS, batch, normal(3), mode="plain") for f in (model, nested))
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, 1e-5)


def test_inputs_have_the_names_of_the_arguments(model):
    assert {"params.dense.w", "batch.0", "batch.1"} <= set(model.binary.programs[0].input_names)


@pytest.mark.parametrize(
    ("batch", "mode", "message"),
    [
        ((normal(5, 8), BATCH[1]), "plain", r"batch.0 is float32\[5, 8\], .* float32\[4, 8\]"),
        (BATCH, "negated", "a value that is not an array; compile it again"),
        (BATCH[:1], "plain", "in their structure"),
    ],
)
def test_other_arguments_are_refused(model, batch, mode, message):
    with pytest.raises(ttrt.Error, match=message):
        model(PARAMS, batch, normal(3), mode=mode)


def test_a_saved_case_passes_by_itself_and_op_by_op(model, cli):
    path = model.save("suite/nested", PARAMS, BATCH, normal(3), mode="plain")
    assert ttrt.run_case(path).passed
    files = "--inputs", "suite/nested.inputs.safetensors", "--source", "suite/nested.stablehlo.mlir"
    assert "every op agrees with its source" in cli("run", path, *files).output


def test_the_plugin_stays_out_of_this_process(model):
    mapped = {Path(each.path) for each in psutil.Process().memory_maps()}
    assert mapped.isdisjoint(each.resolve() for each in installed_plugin().libraries)


def test_shardings_spread_a_program_over_a_mesh():
    mesh = Mesh(np.array(jax.devices()).reshape(2, 4), ("x", "y"))
    specs = P("x"), P(None, "y"), P("y")
    arrays = normal(4, 8), normal(8, 16), normal(16, 6)
    args = jax.device_put(arrays, tuple(NamedSharding(mesh, spec) for spec in specs))

    def mlp(x, up, down):
        return lax.rem(jnp.tanh(x @ up) @ down + 3, 8.0)

    model = ttrt.compile(mlp, *args)
    assert model.binary.mesh_shape == (2, 4)
    x, up, down = arrays
    healthy = x, up, down / 16  # The dividend stays positive.
    np.testing.assert_allclose(model(*healthy), mlp(*healthy), 1e-5)
    assert model.compare(*healthy).passed
    found = model.compare(*args)
    assert (found.passed, found.cause.op.name) == (False, "remainder")


def test_a_failure_of_the_compiler_names_the_line(line_of):
    def solve(x):
        return lax.linalg.triangular_solve(x, x)  # cannot be compiled

    with pytest.raises(ttrt.Error, match=rf"{line_of('cannot be compiled')}: the compiler \("):
        ttrt.compile(solve, normal(4, 4))


def test_a_failure_to_trace_names_the_line(line_of):
    def branching(x):
        return x if x.sum() > 0 else -x  # cannot be traced

    with pytest.raises(ttrt.Error, match=f"{line_of('cannot be traced')}: JAX cannot trace"):
        ttrt.compile(branching, normal(3))


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_arrays_of_64_bits_are_refused(dtype):
    jax.config.update("jax_enable_x64", True)
    try:
        with pytest.raises(ttrt.Error, match=f"x is {dtype}, .*jax_enable_x64"):
            ttrt.compile(lambda x: x * x > 2**40, np.arange(4, dtype=dtype))
    finally:
        jax.config.update("jax_enable_x64", False)
