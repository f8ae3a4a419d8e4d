"""From what a caller passes to the value that a program declares."""

from collections.abc import Sequence

from ttrt.device.grid import Grid
from ttrt.errors import Error, abridged
from ttrt.ir.program import Program
from ttrt.ir.types import TensorType, mesh_text
from ttrt.tensor.boundary import Array, as_torch, coerce, is_ready
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, once_each, storage_address
from ttrt.tensor.tensor import Tensor

Input = Array | Tensor | Sequence[Array | Tensor]
"""One tensor for all devices, or a list with one for each."""


def signature(program: Program) -> str:
    return abridged(", ".join(f"{ref.dtype}{list(ref.shape)}" for ref in program.inputs), 400)


def as_value(data: Input, type: TensorType, grid: Grid, borrowed: set[int]) -> Shards:
    """The local shards of `data` as `type`. Storage that the caller holds joins `borrowed`."""
    if is_ready(data, type):  # Nearly every input, and a model has hundreds.
        borrowed.add(storage_address(data))
        return data

    def admit(shard: Shard, *, is_callers: bool = True, converts: bool = True) -> Shard:
        if shard.shape != type.shape:
            each = " on each device" if grid.size > 1 else ""
            raise Error(f"it has shape {list(shard.shape)}, and must have {list(type.shape)}{each}")
        converted = coerce(shard, type.dtype) if converts else shard
        if is_callers or converted is not shard:  # A conversion has no lasting identity either.
            borrowed.add(storage_address(converted))
        return converted

    if isinstance(data, Tensor):
        converts = data.dtype is not type.dtype
        return map_shards(
            lambda shard: admit(shard, is_callers=data.contents.borrowed, converts=converts),
            grid.own(data.contents.over(grid.shape)),
        )
    if not isinstance(data, list | tuple):
        return admit(as_torch(data))
    if len(data) != grid.size:
        raise Error(
            f"it has {len(data)} shards, and a {mesh_text(grid.shape)} mesh has {grid.size} devices"
        )
    return joined(
        once_each(
            lambda part: admit(
                part.contents.whole() if isinstance(part, Tensor) else as_torch(part)
            ),
            [(data[device],) for device in grid.local],
        )
    )
