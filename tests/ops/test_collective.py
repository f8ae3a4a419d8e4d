import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import ttrt
from support import normal, run_op, submit
from ttrt.builder import tensor_type

DTYPES = pytest.mark.parametrize("dtype", ["float32", "uint32", "uint16", "uint8"])


def on_mesh(name, grid, **fields):
    """Run an op on `grid`, an array whose first two axes are those of the mesh."""
    mesh = grid.shape[:2]
    shards = run_op(name, [shard for row in grid for shard in row], mesh_shape=mesh, **fields)
    shards = np.array([shards] if mesh == (1, 1) else shards)
    return shards.reshape(*mesh, *shards.shape[1:])


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("mesh", "dtype"),
    [
        ((1, 1), "float32"),
        ((1, 2), "uint8"),
        ((2, 2), "uint16"),
        ((2, 4), "int32"),
        ((4, 8), "uint32"),
        ((8, 4), "float32"),
    ],
)
def test_collectives(mesh, dtype, axis):
    high = 1000 if dtype == "float32" else 2**32
    x = np.random.default_rng(0).integers(0, high, (*mesh, 3, 8)).astype(dtype)
    members, total = mesh[axis], x.sum(axis, dtype, keepdims=True)
    width = 8 // members

    def each_keeps_its_part(grid):
        rows = [
            [grid[y, z, :, (y, z)[axis] * width :][:, :width] for z in range(mesh[1])]
            for y in range(mesh[0])
        ]
        return np.array(rows)

    summed = total.repeat(members, axis)
    gathered = np.concatenate(np.split(x, members, axis), 2).repeat(members, axis)
    for name, fields, wanted in (
        ("all_reduce", {}, summed),
        ("all_reduce_async", {}, summed),
        ("all_gather", {"all_gather_dim": -2}, gathered),
        ("reduce_scatter", {"scatter_dim": 1}, each_keeps_its_part(summed)),
        ("mesh_partition", {"dim": -1}, each_keeps_its_part(x)),
    ):
        result = on_mesh(name, x, cluster_axis=axis, out=wanted.shape[2:], **fields)
        assert_array_equal(result, wanted, name, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "uint32"])
@pytest.mark.parametrize(("reduce_type", "extreme"), [(2, np.max), (3, np.min)])
def test_extremes(reduce_type, extreme, dtype):
    x = np.random.default_rng(0).integers(0, 2**32, (2, 4, 4)).astype(dtype)
    fields = {"cluster_axis": 1, "reduce_type": reduce_type}
    wanted = extreme(x, 1, keepdims=True)
    assert_array_equal(on_mesh("all_reduce", x, **fields), wanted.repeat(4, 1), strict=True)
    assert_array_equal(on_mesh("reduce_scatter", x, out=(1,), **fields), wanted.mT, strict=True)


def test_replicas_are_summed_like_any_shard():
    shards = run_op("all_reduce", np.int32([1, 2]), mesh_shape=(2, 4), cluster_axis=1)
    assert_array_equal(shards, [[4, 8]] * 8)


def test_scalars_and_empty_tensors():
    scalars = [np.array(value, np.int32) for value in (3, 4)]
    assert run_op("all_reduce", scalars, mesh_shape=(1, 2), cluster_axis=1) == [7, 7]
    empty = np.zeros((1, 2, 0, 2), np.float32)
    gathered = on_mesh("all_gather", empty, all_gather_dim=1, cluster_axis=1, out=(0, 4))
    assert gathered.shape == (1, 2, 0, 4)


def test_bfloat16_sums_round_once():
    shards = [torch.tensor([value]).bfloat16() for value in (256, 1, 1, 0)]
    assert_array_equal(run_op("all_reduce", shards, mesh_shape=(1, 4), cluster_axis=1), [[258]] * 4)


def test_partition_over_the_whole_mesh():
    shards = run_op("mesh_partition", np.arange(8), mesh_shape=(2, 2), dim=0, out=(2,))
    assert_array_equal(shards, np.arange(8).reshape(4, 2))


@DTYPES
def test_point_to_point(dtype):
    x, before = np.random.default_rng(0).integers(0, 2**32, (2, 2, 4, 3)).astype(dtype)
    route = {"sender_coord": [1, 0], "receiver_coord": [0, 3]}
    assert_array_equal(on_mesh("point_to_point", x, **route)[0, 3], x[1, 0])
    wanted = before.copy()
    wanted[0, 3] = x[1, 0]
    operands = list(x.reshape(8, 3)), list(before.reshape(8, 3))
    for shards in run_op("point_to_point", *operands, mesh_shape=(2, 4), updates=[1], **route):
        assert_array_equal(shards, wanted.reshape(8, 3))


@pytest.mark.parametrize("hooks", [[], [ttrt.Hook()]], ids=["fast", "watched"])
def test_point_to_point_returns_the_buffer_that_it_writes_to(hooks):
    b = ttrt.Builder((1, 2))
    x = b.input((1,))
    buffer = b.op("neg", x)
    for sender in 0, 1:
        route = {"sender_coord": [0, sender], "receiver_coord": [0, 1 - sender]}
        b.output(b.op("point_to_point", x, buffer, **route))
    for output in submit(b, [np.float32([1]), np.float32([2])], hooks=hooks):
        assert [shard.item() for shard in output.contents.shards()] == [2, 1]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("all_gather", {}),
        ("all_reduce", {}),
        ("reduce_scatter", {}),
        ("mesh_partition", {}),
        ("point_to_point", {"sender_coord": [0, 0], "receiver_coord": [0, 1]}),
    ],
)
def test_host_tensors_are_refused(name, fields):
    b = ttrt.Builder((1, 2))
    b.output(b.op(name, b.input((4,), place="host"), **fields))
    with pytest.raises(ttrt.Error, match=rf"\({name}\).*needs device storage.*to_device"):
        submit(b, normal(4))


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("all_reduce", {"cluster_axis": 2}, "no axis 2"),
        ("all_reduce", {"reduce_type": 1}, "reduce_type 1 is not supported"),
        ("reduce_scatter", {"cluster_axis": 1}, "does not split 2 ways"),
        ("all_gather", {"cluster_axis": 1}, r"2 pieces of 3 values do not fit .* \[3\]"),
        ("all_gather", {"cluster_axis": 1, "out": (7,)}, r"shape \[6\], not \[7\]"),
        ("aggregate_tensor", {"composer_config": {"dims": [0]}}, "2 pieces of 3 values do not fit"),
        ("point_to_point", {"sender_coord": [1, 0], "receiver_coord": [0, 0]}, "no device at"),
    ],
)
def test_impossible_collectives(name, fields, message):
    with pytest.raises(ttrt.Error, match=message):
        run_op(name, normal(3), mesh_shape=(1, 2), **fields)


@pytest.mark.parametrize(
    ("override", "dims", "shape", "devices"),
    [
        (None, [1, 0], (2, 4), range(8)),
        ([2, 2], [0, 1], (4, 4), [0, 1, 4, 5]),  # The sub-mesh at the origin.
        ([4, 2], [0, 1], (2, 4), range(8)),  # It does not fit, so devices go in order.
        ([4], [0], (2, 8), range(4)),
    ],
)
@DTYPES
def test_distribute_and_aggregate_with_overrides(override, dims, shape, devices, dtype):
    whole = np.arange(-32, 32).reshape(8, 8).astype(dtype)
    wanted = [whole]
    for count, dim in zip(override or (2, 4), dims, strict=True):
        wanted = [piece for part in wanted for piece in np.split(part, count, dim)]
    b = ttrt.Builder((2, 4))
    mapper = {
        "placements": [{"type": "Shard", "dim": dim} for dim in dims],
        "mesh_shape_override": override,
    }
    spread = b.op(
        "distribute_tensor", b.input((8, 8), dtype, place="host"), mapper_config=mapper, out=shape
    )
    composer = {"dims": dims, "mesh_shape_override": override}
    b.output(spread, b.op("aggregate_tensor", spread, composer_config=composer, out=(8, 8)))
    spread, joined = submit(b, whole)
    assert_array_equal([spread.shards()[device] for device in devices], wanted)
    assert_array_equal(joined.to_torch(), whole)


@pytest.mark.parametrize(
    ("dims", "override", "wanted"),
    [
        ([0], [1], [0]),
        ([-1, 0], [1, 4], [0, 1, 2, 3]),
        ([0, -1], [2, 1], [0, 4]),
        ([0], None, range(8)),
    ],
)
def test_aggregating_part_of_the_mesh(dims, override, wanted):
    composer = {"dims": dims, "mesh_shape_override": override}
    out = tensor_type((len(wanted),), "int32", place="host")
    shards = list(np.arange(8)[:, None])
    joined = run_op(
        "aggregate_tensor", shards, mesh_shape=(2, 4), composer_config=composer, out=out
    )
    assert joined[0].tolist() == list(wanted)
