"""What lies in a mesh's memory, and whether a program will fit beside it."""

import itertools
from collections import deque
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ttrt import limits
from ttrt.card.check import check_program
from ttrt.card.chip import Chip
from ttrt.card.footprint import Footprint, Watcher, simulate
from ttrt.card.system import describe, resolve_system, system_for
from ttrt.device.memory import Allocation, Allocator
from ttrt.errors import Error, OutOfMemoryError
from ttrt.files import PathLike
from ttrt.ir.calls import Body
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary
from ttrt.ir.types import TensorType

_OWNER = "the caller"


class _Reservation:
    """Device memory that is held for as long as this object lives."""

    def __init__(self, ticket: int, released: deque[int]) -> None:
        self._ticket, self._released = ticket, released

    def __del__(self) -> None:
        # This can run in the middle of an allocation, so the freeing is left for later.
        self._released.append(self._ticket)


class _Alone(NamedTuple):
    """A program on an otherwise empty mesh. It has no footprint if it does not fit."""

    chip: Chip
    late: frozenset[int]
    footprint: Footprint | None


class Residency:
    def __init__(
        self, devices: int, system: PathLike | None, l1_small_size: int, trace_region_size: int
    ) -> None:
        self._sizes = l1_small_size, trace_region_size
        self.account_of = partial(
            check_program,
            system=system,
            l1_small_size=l1_small_size,
            trace_region_size=trace_region_size,
        )
        self._follows_binaries = system is None
        description = describe(system_for(devices)) if system is None else resolve_system(system)
        if system is not None and len(description["chip_desc_indices"] or ()) < devices:
            raise Error(f"the system {system} has fewer than the {devices} chips of the mesh")
        self._system = description
        self._chip = Chip.of(description, *self._sizes)
        self._allocator = Allocator(self._chip.regions)
        self._tickets = itertools.count()
        self._held: dict[int, Allocation] = {}
        self._unplaced: dict[int, TensorType] = {}
        self._released: deque[int] = deque()
        self._alone: WeakKeyDictionary[Body, _Alone] = WeakKeyDictionary()

    @property
    def allocator(self) -> Allocator:
        self._catch_up()
        return self._allocator

    def reserve(self, type: TensorType, *, has_room: bool = False) -> object:
        """A tensor that `has_room` is placed only if it lives until the allocator is next used."""
        ticket = next(self._tickets)
        if has_room:
            self._unplaced[ticket] = type
        else:
            self._held[ticket] = self.allocator.allocate(type, _OWNER)
        return _Reservation(ticket, self._released)

    def require_room(
        self,
        binary: Binary,
        body: Body,
        resident: Sequence[bool],
        late: Collection[int] = (),
        spared: int = 0,
    ) -> None:
        """Fail as a card would, before the host allocates anything.

        The host holds the inputs at the positions `late` only while they are in use. The others
        take `spared` bytes less of its memory than their types would suggest.
        """
        late = frozenset(late)
        # Inputs that are late need less room than they would otherwise.
        if body not in self._alone or not self._alone[body].late <= late:
            chip = self.chip_for(binary.system)
            self._alone[body] = _Alone(chip, late, _footprint_alone(body, chip, late))
        chip, _, alone = self._alone[body]
        self._adopt(chip)
        allocator = self.allocator
        # Most submits need no simulation: the whole program fits in one gap.
        if alone is None or any(allocator.largest_gap(b) < n for b, n in alone.extent.items()):
            alone = simulate(body, allocator.copy(), resident, late=late)
        _require_host_memory(alone.host_peak - spared)

    def watch(self, binary: Binary, body: Body, watcher: Watcher) -> Footprint:
        """Follow the program's memory, op by op, on an otherwise empty mesh."""
        allocator = Allocator(self.chip_for(binary.system).regions)
        return simulate(body, allocator, [False] * len(body.program.inputs), watcher)

    def _catch_up(self) -> None:
        while self._released:
            ticket = self._released.pop()
            if self._unplaced.pop(ticket, None) is None:
                self._allocator.free(self._held.pop(ticket))
        for ticket, type in list(self._unplaced.items()):
            self._held[ticket] = self._allocator.allocate(type, _OWNER)
            del self._unplaced[ticket]

    def system_for(self, binary: Binary) -> Record:
        own: Record | None = binary.system
        return own if self._follows_binaries and own and own["chip_descs"] else self._system

    def chip_for(self, description: Record | None) -> Chip:
        if self._follows_binaries and description and description["chip_descs"]:
            return Chip.of(description, *self._sizes)
        return self._chip

    def _adopt(self, chip: Chip) -> None:
        """Become the kind of chip that a binary was compiled for, keeping the caller's tensors."""
        if chip == self._chip:
            return
        self._catch_up()
        allocator = Allocator(chip.regions)
        self._held = {n: allocator.allocate(b.type, b.owner) for n, b in self._held.items()}
        self._chip, self._allocator = chip, allocator


def _footprint_alone(body: Body, chip: Chip, late: Collection[int]) -> Footprint | None:
    try:
        return simulate(
            body, Allocator(chip.regions), [False] * len(body.program.inputs), late=late
        )
    except OutOfMemoryError:
        return None


def _require_host_memory(need: int) -> None:
    if need > limits.host_bytes():
        raise OutOfMemoryError(
            f"the program's tensors take {need >> 20:,} MB at once, and the host "
            f"allows {limits.host_bytes() >> 20:,} MB; set TTRT_HOST_MEMORY_MB to change that"
        )
