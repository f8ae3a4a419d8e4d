"""Device memory along a program, as the model of the allocator gives it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ttrt.card.check import Account
from ttrt.device.memory import Allocation, Allocator
from ttrt.errors import located
from ttrt.executor.mesh import Mesh
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary, Op
from ttrt.ir.types import BufferType


class Sample(NamedTuple):
    """The state after one op: a memory view of each region, under upstream's keys."""

    op: Op
    views: dict[BufferType, Record]


@dataclass
class MemoryProfile:
    """Sizes are bytes in one bank of one device. All banks and devices are charged alike."""

    samples: list[Sample]
    peak: dict[BufferType, int]
    capacity: dict[BufferType, int]
    banks: dict[BufferType, int]
    leaks: list[Allocation]
    account: Callable[[], Account]
    """Makes the card's account, which also has what ttnn allocates within its ops."""


def profile_memory(
    mesh: Mesh, binary: Binary, program: int | str = 0, *, with_blocks: bool = False
) -> MemoryProfile:
    """Follow a program on an otherwise empty mesh, without running it."""
    samples: list[Sample] = []

    def watch(op: Op, allocator: Allocator) -> None:
        views = {b: allocator.view(b, with_blocks=with_blocks) for b in allocator.regions}
        samples.append(Sample(op, views))

    body = mesh.engine.plan(binary, program).body
    with located(binary.name):
        footprint = mesh.engine.residency.watch(binary, body, watch)
    regions = mesh.engine.residency.chip_for(binary.system).regions
    return MemoryProfile(
        samples,
        {buffer: footprint.peak[buffer] for buffer in regions},
        {buffer: region.size for buffer, region in regions.items()},
        {buffer: region.banks for buffer, region in regions.items()},
        footprint.leaks,
        partial(mesh.engine.residency.account_of, binary, program),
    )
