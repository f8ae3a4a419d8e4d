"""Ops of earlier schemas, restated as the ops of ours that do the same work, or refused."""

from collections.abc import Callable

from ttrt.errors import Error
from ttrt.formats.flatbuffers.schema import Record, Table
from ttrt.formats.ttnn.tensor_records import WIRE_NAMES
from ttrt.ir.program import Op

COLLECTIVE_PERMUTE = "later compilers write it as point_to_point ops, and ttrt runs only those"
SCATTER_WITHOUT_INDICES = "this early form of it has no indices"


def modernize(op: Op, table: Table) -> None:
    """Restate `op`, which was read as `table`. An op that has today's form is left alone."""
    if op.name in _REWRITES:
        _REWRITES[op.name](op, table)


def _rename(op: Op, **names: str) -> None:
    op.fields = {names.get(name, name): value for name, value in op.fields.items()}


def _constant(op: Op, table: Table) -> None:
    if "data" in table.fields and op.results:
        _rename(op, data="input")
        op.fields["input_dtype"] = WIRE_NAMES[op.results[0].dtype]


def _point_to_point(op: Op, _: Table) -> None:
    _rename(
        op,
        send_coord="sender_coord",
        receive_coord="receiver_coord",
        accum_tensor="optional_output_tensor",
    )


def _scatter(op: Op, table: Table) -> None:
    if "index" not in table.fields:
        op.unsupported = SCATTER_WITHOUT_INDICES
    # Before the field existed there was no reduction, and its default is a sum.
    op.fields.setdefault("scatter_reduce_type", "Invalid")


def _cpu(op: Op, table: Table) -> None:
    if "outs" not in table.fields:
        op.unsupported = "its function has the calling convention of compilers before 2025-12-23"


def _batch_norm(op: Op, _: Table) -> None:
    if op.fields.pop("training"):
        op.name = "batch_norm_training"
    else:
        op.name = "batch_norm_inference"
        del op.fields["momentum"]


def restate_mesh_shard(op: Op) -> None:
    """One of type identity is left for `presharded`, which needs all the programs."""
    source, kind = op["input"], op["shard_type"]
    dims_in_range = all(dim < len(source.shape) for dim in op.fields["shard_dims"] or ())
    if len(op.results) != 1 or kind not in ("Identity", "Replicate", "Devices"):
        op.unsupported = "ttrt does not know this way to shard"
        return
    (result,) = op.results
    if len(result.shape) != len(source.shape) or not dims_in_range:
        raise Error("its shard_dims and result do not fit the rank of its operand")
    if kind == "Identity":
        return
    # A negative dimension replicates, and a single one stands for the whole mesh.
    dims = op["shard_dims"] if kind == "Devices" else [-1]
    if op["shard_direction"] == "FullToShardShape":
        placements = [{"type": "Shard" if dim >= 0 else "Replicate", "dim": dim} for dim in dims]
        config: Record = {"placements": placements, "mesh_shape_override": None}
        op.name, fields = "distribute_tensor", {"mapper_config": config}
    else:
        lengths = [result.shape[d] // max(source.shape[d], 1) if d >= 0 else 1 for d in dims]
        config = {"dims": dims, "mesh_shape_override": lengths}
        op.name, fields = "aggregate_tensor", {"composer_config": config}
    op.fields = {"input": source, "device": op.fields.get("device"), **fields}


def _collective_permute(op: Op, _: Table) -> None:
    op.unsupported = COLLECTIVE_PERMUTE


_REWRITES: dict[str, Callable[[Op, Table], None]] = {
    "batch_norm": _batch_norm,
    "collective_permute": _collective_permute,
    "constant": _constant,
    "cpu": _cpu,
    "mesh_shard": lambda op, _: restate_mesh_shard(op),
    "point_to_point": _point_to_point,
    "scatter": _scatter,
}
