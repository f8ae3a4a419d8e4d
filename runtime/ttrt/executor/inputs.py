"""From what a caller passes to the values that a program declares."""

from collections.abc import Mapping, Sequence

from ttrt.device.grid import Grid
from ttrt.errors import Error, located
from ttrt.ir.ports import Port, keys_in_order, listing
from ttrt.ir.types import mesh_text
from ttrt.tensor.boundary import Array, as_torch, coerce, is_ready
from ttrt.tensor.deferred import Deferred
from ttrt.tensor.sharding import split_whole
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, once_each, spread, storage_address
from ttrt.tensor.tensor import Tensor

_Part = Array | Tensor | Deferred
Input = _Part | Sequence[_Part]
"""One tensor for all devices, a whole one to be split, or a list with one for each device."""
Inputs = Sequence[Input] | Mapping[str, Input]


def in_order(inputs: Inputs, ports: Sequence[Port]) -> Sequence[Input]:
    if isinstance(inputs, Mapping):
        if wrong := [key for key in inputs if not isinstance(key, str)]:
            raise Error(f"the keys of its inputs must be names, not {type(wrong[0]).__name__}")
        with located("the dict of inputs"):
            return [inputs[key] for key in keys_in_order(ports, inputs.keys())]
    if not isinstance(inputs, list | tuple):
        raise Error(f"the inputs must be a list or a dict, not {type(inputs).__name__}")
    if len(inputs) != len(ports):
        raise Error(f"it takes {len(ports)} inputs ({listing(ports)}), and got {len(inputs)}")
    return inputs


def as_value(data: Input, port: Port, grid: Grid, borrowed: set[int]) -> Shards:
    """The local shards of `data`, as the port's type. The caller's storage joins `borrowed`."""
    if is_ready(data, port.type):  # Nearly every input, and a model has hundreds.
        borrowed.add(storage_address(data))
        return data
    if isinstance(data, Deferred):
        return as_value(data.keep(), port, grid, borrowed)
    converts = not isinstance(data, Tensor) or data.dtype is not port.type.dtype
    if isinstance(data, Tensor) and not converts and data.shape == port.type.shape:
        value = grid.own(data.contents.over(grid.shape))
        if data.contents.borrowed:
            borrowed.update(map(storage_address, spread(value, 1)))
        return value

    def admit(shard: Shard) -> Shard:
        if shard.shape != port.type.shape:
            raise Error(f"it {port.misfit(shard.shape)}")
        converted = coerce(shard, port.type.dtype) if converts else shard
        borrowed.add(storage_address(converted))  # A conversion or a split is new each time.
        return converted

    return map_shards(admit, _local_shards(data, port, grid))


def as_deferred(data: Input, port: Port, grid: Grid) -> Deferred | None:
    """The value of `as_value`, made only when asked for, if `data` has yet to be loaded."""
    if not isinstance(data, Deferred | tuple):
        return None
    parts = data if isinstance(data, tuple) else (data,)
    pending = [part for part in parts if isinstance(part, Deferred) and not part.is_kept]
    if not parts or len(pending) < len(parts):
        return None

    def make() -> Shards:
        with located(port):
            if isinstance(data, Deferred):
                return as_value(data.load(), port, grid, set())
            return as_value([Deferred(part.load) for part in pending], port, grid, set())

    return Deferred(make, (port.type, *(part.identity for part in pending)))


def _local_shards(data: Input, port: Port, grid: Grid) -> Shards:
    if isinstance(data, list | tuple):
        if len(data) != grid.size:
            mesh = mesh_text(grid.shape)
            raise Error(f"it has {len(data)} shards, and a {mesh} mesh has {grid.size} devices")
        return joined(once_each(_one_shard, [(data[device],) for device in grid.local]))
    value = data.contents.over(grid.shape) if isinstance(data, Tensor) else as_torch(data)
    is_whole = isinstance(value, Shard) and value.shape == port.whole_shape != port.type.shape
    if is_whole and port.sharding and isinstance(value, Shard):
        value = split_whole(value, port.mesh_shape, port.sharding)
    return grid.own(value)


def _one_shard(part: _Part) -> Shard:
    if isinstance(part, Tensor):
        return part.contents.whole()
    return as_torch(part.keep() if isinstance(part, Deferred) else part)
