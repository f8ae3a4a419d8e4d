"""What fills one region of a device's memory, along a program. Sizes are bytes on one device."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from ttrt.ir.fields import Record
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op
from ttrt.ir.types import TensorType

_LAYER_NUMBER = re.compile(r"(?<![^._/\[])\d+(?=[._/\] ]|$)")


def group_name(name: str) -> str:
    """What a tensor shares with its like in other layers."""
    return _LAYER_NUMBER.sub("*", name)


class Purpose(StrEnum):
    """What memory is used for. A tensor has one of the first five."""

    WEIGHTS = "weights"
    PREPARED = "prepared weights"  # Copies of weights that the device also holds as they came.
    CACHES = "caches"
    ACTIVATIONS = "activations"
    TEMPORARIES = "temporaries"
    PADDING = "tile padding"
    BUFFERS = "kernel buffers"
    GAPS = "fragmentation"


class LiveTensor(NamedTuple):
    """A tensor that takes room when the steps from `first` to `last` need the most."""

    name: str
    kind: Purpose
    type: TensorType
    size: int
    padding: int
    """The part of `size` that holds no values."""
    first: int
    last: int
    is_factor: bool
    """Whether a product reads it as its weight, which could then be a block float."""


class TensorGroup(NamedTuple):
    """Tensors of one type whose names differ only in the numbers of layers."""

    name: str
    kind: Purpose
    type: TensorType
    copies: int
    size: int


@dataclass(eq=False, repr=False)
class Usage:
    """A step is a position in `ops`. Its need is that of the fullest moment within its op."""

    name: str
    capacity: int
    banks: int
    ops: Sequence[Op]
    used: Sequence[int]
    """At each step, how large the region would have to be, gaps included."""
    buffers: Sequence[int]
    """At each step, the part of `used` that is a kernel's circular buffers."""
    list_tensors: Callable[[], list[LiveTensor]]

    @cached_property
    def tensors(self) -> list[LiveTensor]:
        return self.list_tensors()

    @cached_property
    def peak(self) -> int:
        return max(self.used)

    @property
    def excess(self) -> int:
        return max(self.peak - self.capacity, 0)

    @cached_property
    def step(self) -> int:
        """The first that needs the peak."""
        return self.used.index(self.peak)

    @property
    def op(self) -> Op | None:
        return self.ops[self.step] if self.ops else None

    @property
    def source(self) -> str | None:
        return source_line(self.op.location) if self.op else None

    @cached_property
    def kinds(self) -> dict[Purpose, int]:
        """The parts of the peak, the largest first."""
        parts = Counter({Purpose.BUFFERS: self.buffers[self.step]})
        for tensor in self.tensors_at(self.step):
            parts[tensor.kind] += tensor.size - tensor.padding
            parts[Purpose.PADDING] += tensor.padding
        parts[Purpose.GAPS] = self.peak - parts.total()
        return dict((+parts).most_common())

    def tensors_at(self, step: int) -> list[LiveTensor]:
        return [tensor for tensor in self.tensors if tensor.first <= step <= tensor.last]

    def live(self, step: int | None = None) -> list[TensorGroup]:
        """The tensors at a step, or else at the peak. The largest group comes first."""
        alike: dict[tuple[str, Purpose, TensorType], list[LiveTensor]] = {}
        for tensor in self.tensors_at(self.step if step is None else step):
            key = group_name(tensor.name), tensor.kind, tensor.type
            alike.setdefault(key, []).append(tensor)
        groups = (
            TensorGroup(name if more else one.name, kind, type, count, count * one.size)
            for (name, kind, type), (one, *more) in alike.items()
            for count in [1 + len(more)]
        )
        return sorted(groups, key=lambda group: -group.size)

    def record(self, most_groups: int = 20) -> Record:
        return {
            **{name: getattr(self, name) for name in ("peak", "capacity", "banks", "source")},
            "program": self.op and self.op.program,
            "op_index": self.op and self.op.index,
            "kinds": self.kinds,
            "largest": [g._asdict() | {"type": str(g.type)} for g in self.live()[:most_groups]],
        }

    def __repr__(self) -> str:
        return f"<{self.name}: {self.peak:,} of {self.capacity:,} bytes>"
