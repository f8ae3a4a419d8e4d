"""The devices of a mesh, and the groups that collectives work in."""

from collections.abc import Callable, Sequence

from ttrt.device.transport import Transport
from ttrt.errors import Error
from ttrt.ir.types import MeshShape, mesh_text
from ttrt.tensor.shards import Shard, Shards, joined, once_each, spread


class Grid:
    """Devices are numbered in row-major order. Values hold shards of the `local` ones only."""

    def __init__(self, shape: MeshShape, transport: Transport) -> None:
        self.shape = shape
        self.size = shape[0] * shape[1]
        self.transport = transport
        self.local = transport.share(self.size)

    def device_at(self, coordinate: Sequence[int]) -> int:
        if len(coordinate) != 2 or any(c >= n for c, n in zip(coordinate, self.shape, strict=True)):
            raise Error(f"a {mesh_text(self.shape)} mesh has no device at {list(coordinate)}")
        return coordinate[0] * self.shape[1] + coordinate[1]

    def group(self, device: int, axis: int | None) -> range:
        """The devices that differ from `device` only along `axis`; with None, all of them."""
        columns = self.shape[1]
        if axis is None:
            return range(self.size)
        if axis == 0:
            return range(device % columns, self.size, columns)
        if axis == 1:
            return range(device - device % columns, device - device % columns + columns)
        raise Error(f"a mesh has axes 0 and 1, and no axis {axis}")

    def everywhere(self, value: Shards) -> tuple[Shard, ...]:
        """The shard of every device, local or not."""
        return self.transport.exchange(spread(value, len(self.local)))

    def own(self, value: Shards) -> Shards:
        """The local part of a value that has a shard for every device."""
        if isinstance(value, tuple):
            return joined(value[self.local.start : self.local.stop])
        return value

    def collect(
        self,
        value: Shards,
        axis: int | None,
        combine: Callable[[list[Shard]], Shard | Sequence[Shard]],
    ) -> Shards:
        """Give `combine` each group's shards, in order. It returns one for all, or one for each."""

        def in_order(*members: Shard) -> Shard | Sequence[Shard]:
            # Strides steer the order of later sums, and must not depend on the transport.
            return combine([member.contiguous() for member in members])

        shards = self.everywhere(value)
        groups = [self.group(device, axis) for device in self.local]
        outcomes = once_each(in_order, [[shards[member] for member in group] for group in groups])
        return joined(
            [
                outcome if isinstance(outcome, Shard) else outcome[group.index(device)]
                for device, group, outcome in zip(self.local, groups, outcomes, strict=True)
            ]
        )
