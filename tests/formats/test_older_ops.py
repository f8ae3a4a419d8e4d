"""Tables that upstream has since retired or changed, put back into a copy of our schema."""

import struct

import numpy as np
import pytest

import ttrt
from formats.editing import edited_schema, foreign, needs_flatc
from support import normal
from ttrt.builder import tensor_type
from ttrt.formats.binaries.checkout import load_schema
from ttrt.formats.ttnn.tensor_records import tensor_ref_record
from ttrt.ir.types import TensorRef

pytestmark = needs_flatc

RETIRED = """
enum Direction : uint32 { FullToShardShape, ShardToFullShape }
enum ShardType : uint32 { Identity, Replicate, Maximal, Devices }
table MeshShardOp {
  in: TensorRef; shard_direction: Direction; shard_type: ShardType;
  shard_shape: [int64]; shard_dims: [int64]; out: TensorRef;
}
table BatchNormOp {
  input: TensorRef; running_mean: TensorRef; running_var: TensorRef;
  training: bool; epsilon: float; momentum: float; out: TensorRef;
}
table CollectivePermuteOp { in: TensorRef; out: TensorRef; }
table ToDTypeOp { in: TensorRef; dtype: DataType; out: TensorRef; }
table MorehCumSumOp { in: TensorRef; dim: int64; out: TensorRef; }
table ConstantOp { data: [uint8]; out: TensorRef; }
table PointToPointOp {
  in: TensorRef; send_coord: [uint32]; receive_coord: [uint32]; accum_tensor: TensorRef;
  out: TensorRef;
}
table ScatterOp { input: TensorRef; index: TensorRef; source: TensorRef; dim: int; out: TensorRef; }
union OpType {
  MeshShardOp = 150, BatchNormOp, CollectivePermuteOp, ToDTypeOp, MorehCumSumOp,
"""
REPLACED = ("ConstantOp", "PointToPointOp", "ScatterOp")
X = normal(4, 8)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    renames = [(f"table {name} {{", f"table Later{name} {{") for name in REPLACED]
    folder = tmp_path_factory.mktemp("earlier") / "schema"
    return edited_schema(folder, *renames, ("union OpType {", RETIRED))


def tensor(id, shape, dtype="float32", place="dram"):
    return tensor_ref_record(TensorRef(id, tensor_type(shape, dtype, "row_major", place)), (1, 1))


@pytest.fixture
def run(checkout):
    def run(table, inputs, mesh=(1, 1), **body):
        """The shards of `out`. The op's other tensors are the program's inputs, in order."""
        program = {
            "mesh_shape": dict(zip("yx", mesh, strict=True)),
            "inputs": [v for name, v in body.items() if isinstance(v, dict) and name != "out"],
            "outputs": [body["out"]],
            "operations": [{"type_type": table, "type": {k.rstrip("_"): body[k] for k in body}}],
        }
        binary = ttrt.load(foreign({"programs": [program]}, load_schema(checkout)), checkout)
        (output,) = ttrt.open_mesh(mesh).submit(binary, inputs)
        return [shard.numpy() for shard in output.shards()]

    return run


@pytest.mark.parametrize(
    ("kind", "dims", "shards"),
    [
        ("Devices", [0, 1], [X[:2, :4], X[:2, 4:], X[2:, :4], X[2:, 4:]]),
        ("Devices", [-1, 1], [X[:, :4], X[:, 4:]] * 2),
        ("Devices", [1, -1], [X[:, :4], X[:, :4], X[:, 4:], X[:, 4:]]),
        ("Replicate", [-1], [X] * 4),
    ],
)
def test_mesh_shard_distributes_and_aggregates(run, kind, dims, shards):
    whole, part = tensor(1, X.shape, place="host"), tensor(2, shards[0].shape, place="host")
    how = {"mesh": (2, 2), "shard_type": kind, "shard_dims": dims}
    split = run("MeshShardOp", [X], in_=whole, out=part, shard_direction="FullToShardShape", **how)
    np.testing.assert_array_equal(split, shards)
    how["shard_direction"] = "ShardToFullShape"
    np.testing.assert_array_equal(run("MeshShardOp", [shards], in_=part, out=whole, **how)[0], X)


def test_an_identity_mesh_shard_passes_its_operand_on(run):
    how = {"in_": tensor(1, X.shape), "out": tensor(2, X.shape), "shard_type": "Identity"}
    np.testing.assert_array_equal(run("MeshShardOp", [[X, -X]], (1, 2), **how), [X, -X])


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_was_one_op(run, training):
    x, mean, variance = normal(2, 3, 4, 5), normal(1, 3, 1, 1), 1 + normal(1, 3, 1, 1) ** 2
    statistics = {"running_mean": tensor(2, mean.shape), "running_var": tensor(3, mean.shape)}
    fields = {"input": tensor(1, x.shape), **statistics, "out": tensor(4, x.shape)}
    (actual,) = run("BatchNormOp", [x, mean, variance], training=training, epsilon=0.5, **fields)
    if training:
        mean, variance = x.mean((0, 2, 3), keepdims=True), x.var((0, 2, 3), keepdims=True)
    np.testing.assert_allclose(actual, (x - mean) / np.sqrt(variance + 0.5), atol=1e-6)


def test_tables_that_were_renamed(run):
    x, source = np.float32([[1, 2, 3]]), tensor(1, (1, 3), place="host")
    (cast,) = run(
        "ToDTypeOp", [x], in_=source, dtype="Int32", out=tensor(2, (1, 3), "int32", "host")
    )
    assert (cast.dtype, cast.tolist()) == (np.int32, [[1, 2, 3]])
    (sums,) = run("MorehCumSumOp", [x], in_=tensor(1, (1, 3)), dim=1, out=tensor(2, (1, 3)))
    assert sums.tolist() == [[1, 3, 6]]


def test_a_constant_had_the_dtype_of_its_result(run):
    data = list(struct.pack("<2i", 7, -1))
    assert run("ConstantOp", [], data=data, out=tensor(1, (2,), "int32"))[0].tolist() == [7, -1]


def test_point_to_point_had_other_field_names(run):
    tensors = {"in_": tensor(1, X.shape), "accum_tensor": tensor(2, X.shape)}
    route = {"send_coord": [0, 0], "receive_coord": [0, 1], "out": tensor(3, X.shape)}
    shards = run("PointToPointOp", [[X, 2 * X], [3 * X, 4 * X]], (1, 2), **tensors, **route)
    np.testing.assert_array_equal(shards, [3 * X, X])


def test_scatter_overwrote_before_it_had_reductions(run):
    tensors = {
        "input": tensor(1, (3,)),
        "index": tensor(2, (1,), "int32"),
        "source": tensor(3, (1,)),
    }
    inputs = [np.float32([1, 2, 3]), np.int32([1]), np.float32([9])]
    assert run("ScatterOp", inputs, **tensors, out=tensor(4, (3,)))[0].tolist() == [1, 9, 3]


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        ("CollectivePermuteOp", {}, "point_to_point"),
        ("MeshShardOp", {"shard_type": "Maximal"}, "this way to shard"),
    ],
)
def test_forms_with_no_equivalent_are_refused(run, table, fields, message):
    with pytest.raises(ttrt.UnsupportedError, match=message):
        run(table, [X], in_=tensor(1, X.shape), out=tensor(2, (4, 4)), **fields)
