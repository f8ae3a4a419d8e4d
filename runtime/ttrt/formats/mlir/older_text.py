"""What the text of compilers since October 2025 spells differently from today's.

Attributes that were only dropped need nothing here: `dtype` and `layout` are checked against the
result's type, and the others tuned the hardware.
"""

from collections.abc import Mapping
from typing import Any

from ttrt.errors import Error
from ttrt.formats.flatbuffers.schema import Scalar, Vector
from ttrt.formats.mlir.attributes import field_value, word
from ttrt.formats.mlir.syntax import Operation
from ttrt.formats.ttnn import catalog, older_ops
from ttrt.ir.program import Op

_RENAMED_OPS = {
    "moreh_cumsum": "cumsum",
    "pow": "pow_tensor",
    "to_dtype": "typecast",
    # Any change of layout, dtype and place, until a late pass splits it. It was once to_layout.
    "to_tensor_spec": "to_layout",
}
_RENAMED_ATTRIBUTES = {
    "send_coord": "sender_coord",
    "receive_coord": "receiver_coord",
    "core_range": "core_grid",
}
_DIRECTIONS = {"full_to_shard": "FullToShardShape", "shard_to_full": "ShardToFullShape"}
_DIMENSIONS = Vector(Scalar("q"))


def current_name(name: str, attributes: Mapping[str, Any]) -> str:
    if name == "batch_norm":
        return "batch_norm_training" if attributes.get("training") else "batch_norm_inference"
    return _RENAMED_OPS.get(name, name)


def current_attributes(name: str, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The op's own attributes under today's names. One with a dot is a note of some pass."""
    current = {
        _RENAMED_ATTRIBUTES.get(key) or catalog.snake_case(key): value
        for key, value in attributes.items()
        if "." not in key
    }
    if name.startswith("batch_norm") and current.pop("training", None) is False:
        current.pop("momentum", None)
    return current


def refusal(name: str, operation: Operation) -> str | None:
    if name == "collective_permute":
        return older_ops.COLLECTIVE_PERMUTE
    if name == "scatter" and len(operation.operands) == 2:
        return older_ops.SCATTER_WITHOUT_INDICES
    return None


def read_mesh_shard(op: Op, attributes: Mapping[str, Any]) -> None:
    direction = _DIRECTIONS.get(word(attributes.get("shard_direction")))
    if direction is None or len(op.operands) != 1:
        raise Error("it needs one tensor, and a direction to or from shards")
    op.fields = {
        "input": op.operands[0],
        "shard_direction": direction,
        "shard_type": word(attributes.get("shard_type")).capitalize(),
        "shard_dims": field_value(attributes.get("shard_dims"), _DIMENSIONS),
    }
    older_ops.restate_mesh_shard(op)
