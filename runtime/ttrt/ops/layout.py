"""Ops that change how or where values are stored. Only a change of dtype costs anything."""

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.types import DType
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.casts import CARRIERS, cast, packed_on_device
from ttrt.tensor.shards import Shard


@op(
    "to_layout",
    "typecast",
    "assign",
    "to_device",
    "from_device",
    "to_memory_config",
    operands=Operands.STORED,
)
def convert(input: Shard, op: Op, result: Result) -> Shard:
    dtype = result.type.dtype
    if dtype.is_block_float and op.operands[0].type.on_device and not result.is_unrounded:
        precise = op.name == "typecast" and dtype is DType.BFLOAT8_B
        if not input.is_floating_point():
            input = cast(input, DType.BFLOAT16, on_device=True)
        return packed_on_device(input, dtype, precise=precise)
    return result.cast(input)


@op("bitcast_convert", operands=Operands.STORED)
def bitcast_convert(input: Shard, op: Op, result: Result) -> Shard:
    source, target = op["input"].dtype, result.type.dtype
    if source.bits != target.bits or source.is_block_float or target.is_block_float:
        raise Error(f"{source} cannot be reinterpreted as {target}")
    return input.to(CARRIERS[source]).view(CARRIERS[target])


@op("copy", operands=Operands.STORED)
def copy(src: Shard, dst: Shard) -> Shard:
    return src


@op("write_tensor", operands=Operands.STORED)
def write_tensor(host_tensor: Shard, device_tensor: Shard) -> Shard:
    return host_tensor
