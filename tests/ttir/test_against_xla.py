"""TTIR against XLA: what the compiler makes of StableHLO, and what older TTIR kept of it."""

from random import Random

import numpy as np
import pytest

from support import normal
from ttir.texts import assert_gives, dims, results
from ttrt.stablehlo.compiler import compile_stablehlo
from ttrt.stablehlo.extra import defer_plugin

defer_plugin()
jax = pytest.importorskip("jax")
lax, jnp = jax.lax, jax.numpy


def layers(x, image, kernel, ids):
    flags, strides = x > 0, (2, 1)
    return {
        "remainders": (
            lax.rem(x, x[::-1]),
            lax.rem(ids - 4, ids[::-1] - 9),
            lax.div(ids - 4, ids + 1),
        ),
        "flags": (flags & flags[::-1], ~flags, flags.any(1), flags.all(0), flags.astype(int)),
        "casts": (x.astype(int), x.astype(bool), ids.astype(float)),
        "functions": (jnp.exp(x), jnp.tanh(x), lax.erf(x), jnp.sign(x), jnp.abs(x) ** x),
        "reductions": (x.sum(0), x.max(), x.prod(1), x.argmax(1), x.cumsum(1), jnp.sort(x, 0)),
        "products": (jnp.einsum("bchw,ochv->bwov", image[:, :, :3], kernel), x @ x.T),
        "indexing": (
            x[ids],
            x[:, ids],
            x.at[ids[:2]].add(1),
            lax.dynamic_slice(x, ids[:2], (2, 1)),
        ),
        "movement": (x[::2, 1:], jnp.pad(x, ((1, 0), (2, 3))), jnp.tile(x, 2), jnp.tril(x)),
        "windows": (
            lax.conv_general_dilated(image, kernel, strides, ((1, 2), (0, 1)), None, (1, 2)),
            lax.conv_general_dilated(image, kernel, (1, 1), ((2, 2), (1, 1)), (2, 2)),
            lax.reduce_window(image, -np.inf, lax.max, (1, 1, 3, 2), (1, 1, *strides), "SAME"),
            lax.reduce_window(image, 0.0, lax.add, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
        ),
    }


def test_what_the_compiler_writes_computes_what_its_source_does(tmp_path):
    inputs = normal(6, 8) * 3, normal(2, 4, 6, 6), normal(5, 4, 3, 2), np.int32([3, 0, 5, 1])
    lowered = jax.jit(layers).trace(*inputs).lower(lowering_platforms=("cpu",))
    compile_stablehlo(lowered.as_text(), options={"export_path": str(tmp_path)})
    (dump,) = tmp_path.rglob("ttir*.mlir")
    expected = jax.tree.leaves_with_path(lowered.compile()(*inputs))
    for (actual,), (path, wanted) in zip(results(dump.read_text(), inputs), expected, strict=True):
        np.testing.assert_allclose(actual, np.float64(wanted), 1e-4, 1e-4, err_msg=str(path))


def some(random, values, count=None):
    values = list(values)
    return random.sample(values, random.randint(0, len(values)) if count is None else count)


def windows(seed):
    """Random dimension numbers, with indices that reach past both ends."""
    random, shape = Random(seed), (3, 4, 5, 2)
    batching = some(random, range(4), random.randint(0, 1))
    free = [axis for axis in range(4) if axis not in batching]
    indexed, dropped = some(random, free, random.randint(1, 2)), sorted(some(random, free))
    sizes = [1 if at in dropped + batching else random.randint(1, n) for at, n in enumerate(shape)]
    listed = [2, *(shape[axis] for axis in batching), 1]
    indices = np.random.default_rng(seed).integers(-1, 4, (*listed, len(indexed)), np.int32)
    inside = 4 - len(dropped + batching)
    inner = sorted(some(random, range(len(listed) + inside), inside))
    numbers = inner, dropped, indexed, batching, [1] * len(batching)
    return normal(*shape), indices, [tuple(each) for each in numbers], sizes


def listed(names, values, element="i64"):
    pairs = zip(names.split(), values, strict=True)
    return ", ".join(f"{name} = {dims(value, element)}" for name, value in pairs)


@pytest.mark.parametrize("seed", range(8))
def test_the_older_gather_and_scatter(seed):
    x, indices, numbers, sizes = windows(seed)
    vector = f"index_vector_dim = {indices.ndim - 1}"
    gathered = lax.gather(x, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode="clip")
    names = "offset_dims collapsed_slice_dims start_index_map operand_batching_dims"
    attributes = listed(f"{names} start_indices_batching_dims slice_sizes", [*numbers, sizes])
    assert_gives("gather", f"{attributes}, {vector}", [x, indices], [gathered], destinations=True)

    # Where windows overlap, the order is open. So all write the same values.
    updates = np.asarray(
        lax.gather(x + 9, indices, lax.GatherDimensionNumbers(*numbers), sizes, mode="clip")
    )
    scattered = lax.scatter(x, indices, updates, lax.ScatterDimensionNumbers(*numbers), mode="drop")
    names = "update_window_dims inserted_window_dims scatter_dims_to_operand_dims"
    attributes = listed(
        f"{names} input_batching_dims scatter_indices_batching_dims", numbers, "i32"
    )
    inputs = [x, indices, updates]
    assert_gives("scatter", f"{attributes}, {vector}", inputs, [scattered], destinations=True)


@pytest.mark.parametrize("seed", range(6))
def test_the_older_convolution_and_pooling(seed):
    random, count = Random(seed), seed % 3 + 1
    strides, spread, dilation = ([random.randint(1, 2) for _ in range(count)] for _ in range(3))
    sides = [(random.randint(-1, 2), random.randint(0, 2)) for _ in range(count)]
    orders = [tuple(some(random, range(count + 2), count + 2)) for _ in range(3)]
    x = normal(2, 4, *[6] * count).transpose(np.argsort(orders[0]))
    w = normal(6, 2, *[2] * count).transpose(np.argsort(orders[1]))
    numbers = lax.ConvDimensionNumbers(*orders)
    expected = lax.conv_general_dilated(x, w, strides, sides, spread, dilation, numbers, 2)
    roles = ("input", "batch", "feature"), ("kernel", "output_feature", "input_feature")
    layout = ", ".join(
        f"{role}_{first} = {order[0]}, {role}_{second} = {order[1]}, "
        f"{role}_spatial_dimensions = {'x'.join(map(str, order[2:]))}"
        for (role, first, second), order in zip(
            [*roles, ("output", "batch", "feature")], orders, strict=True
        )
    )
    attributes = (
        f"convolution_layout = #ttir<convolution_layout {layout}>, feature_group_count = 2, "
        f"batch_group_count = 1, window_reversal = {dims([False] * count, 'i1')}, "
    )
    names = "window_strides input_dilation weight_dilation padding"
    attributes += listed(names, [strides, spread, dilation, np.ravel(sides)])
    assert_gives("convolution", attributes, [x, w], [expected], destinations=True)

    method, start, combine = [("Max", -np.inf, lax.max), ("Sum", 0.0, lax.add)][seed % 2]
    x, kernel, sides = normal(*[7] * count), [3, 1, 2][:count], np.abs(sides).tolist()
    expected = lax.reduce_window(x, start, combine, kernel, strides, sides, None, dilation)
    names = "window_dimensions window_strides window_dilations base_dilations padding"
    attributes = listed(names, [kernel, strides, dilation, [1] * count, np.ravel(sides)])
    attributes += f", pooling_method = #ttir<pooling_method {method}>"
    assert_gives("pooling", attributes, [x], [expected], destinations=True)
