"""How convolutions and pools spread an image over the cores.

Each core gets a shard of the image. The halo op then makes a copy of it with the rows around it
that its windows also cover.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ttrt.card.chip import Chip
from ttrt.card.launch import RECONFIGURE, Harm, Launch
from ttrt.card.storage import is_sharded, place, shard, shard_grid, sharding
from ttrt.card.terms import BLOCK, HEIGHT, WIDTH
from ttrt.ir.fields import Record
from ttrt.ir.types import (
    TILE,
    DType,
    Layout,
    MemoryConfig,
    MemoryLayout,
    TensorType,
    ceil_div,
    round_up,
)
from ttrt.ir.windows import Window

SHARDINGS = {"HeightSharded": HEIGHT, "WidthSharded": WIDTH, "BlockSharded": BLOCK}
_MOST_SLICINGS_TRIED = 64
MOST_CORES = 256  # A system descriptor may claim any number.


@dataclass(frozen=True)
class Image:
    """A batch of images, and the windows that slide over them."""

    batch: int
    down: Window
    across: Window
    ceil_mode: bool = False

    @property
    def result_size(self) -> tuple[int, int]:
        return self.down.count(self.ceil_mode), self.across.count(self.ceil_mode)

    @property
    def pixels(self) -> int:
        return self.batch * self.down.size * self.across.size

    @property
    def result_pixels(self) -> int:
        return self.batch * math.prod(self.result_size)

    def halo_pixels(self, share: int) -> int:
        """The most padded pixels that a core reads for its `share` of the result's."""
        if not self.result_pixels:
            return 0
        starts = range(0, self.result_pixels, share)[:MOST_CORES]
        ends = (min(start + share, self.result_pixels) - 1 for start in starts)
        reach = max(
            self._corner(end) - self._corner(start) for start, end in zip(starts, ends, strict=True)
        )
        return reach + (self.down.span - 1) * self._padded(self.across) + self.across.span

    def _padded(self, axis: Window) -> int:
        return max(axis.before + axis.size + axis.after, axis.reach(axis.count(self.ceil_mode)))

    def _corner(self, pixel: int) -> int:
        """Where the window of a result's pixel starts, counted along the padded images."""
        height, width = self.result_size
        image, rest = divmod(pixel, height * width)
        row = image * self._padded(self.down) + rest // width * self.down.stride
        return row * self._padded(self.across) + rest % width * self.across.stride


@dataclass(frozen=True)
class Split:
    """The cores that share an image's pixels, by those that share its channels."""

    layout: MemoryLayout
    down: int
    across: int

    @classmethod
    def of(cls, type: TensorType) -> "Split":
        return cls(sharding(type), *shard_grid(type))

    def tensor(self, rows: int, columns: int, dtype: DType, layout: Layout) -> TensorType:
        """One with a shard of this size on each core."""
        memory = MemoryConfig("l1", self.layout, (rows, columns), self.down * self.across)
        return TensorType((rows * self.down, columns * self.across), dtype, layout, memory)


class L1Plan(NamedTuple):
    """The tensors and circular buffers of an op in L1."""

    input: TensorType
    halo: TensorType | None
    result: TensorType
    buffer_bytes: int

    @property
    def layout(self) -> MemoryLayout:
        return sharding(self.input)

    @property
    def cores(self) -> int:
        return max(place(self.input).cores, place(self.result).cores)

    @property
    def kernel_bytes(self) -> int:
        return self.buffer_bytes + _shard_bytes(self.halo) + _shard_bytes(self.result)

    @property
    def peak_bytes(self) -> int:
        return max(self.kernel_bytes, _shard_bytes(self.input) + _shard_bytes(self.halo))


def _shard_bytes(type: TensorType | None) -> int:
    return math.prod(shard(type)) * type.dtype.tile_bytes // (TILE * TILE) if type else 0


def run_in_l1(card: Launch, plan: L1Plan, *, moves_halo: bool, frees_input: bool = False) -> None:
    sharded = None if is_sharded(card["input"]) else card.temporary(plan.input, "sharded input")
    if sharded and frees_input:
        card.consume("input")
    if plan.halo:
        halo = card.temporary(plan.halo, "input with its halo")
        if sharded:
            card.release(sharded)
        elif frees_input:
            card.consume("input")
        if moves_halo:
            card.release(halo)
            card.temporary(plan.halo, halo.role)
    if is_sharded(card.result) and place(card.result).cores == place(plan.result).cores:
        card.run(plan.buffer_bytes)
    else:
        made = card.temporary(plan.result, "sharded result")
        card.kernel(plan.buffer_bytes)
        if is_sharded(card.result):  # Most likely ttnn's own choice, which this plan has missed.
            card.release(made)


def require_room_for_slices(
    card: Launch, image: Image, planner: Callable[[Image], L1Plan], slicing: Record, unit: int
) -> bool:
    """Unless `slicing` says how many, ttnn cuts as many slices as it needs. Says if one will do.

    The width of a slice's result is a multiple of `unit`.
    """
    along, count, room = slicing.get("slice_type"), slicing.get("num_slices"), card.chip.l1.size
    if count:
        height, width = image.result_size
        most = height if along == "DramHeight" else ceil_div(width, unit)
        card.require(
            count <= most, "num_slices is more than the result can be cut into", RECONFIGURE
        )
    least = planner(image).peak_bytes
    if least <= room and (count or 1) == 1:
        return True
    for part in _slices(image, along, count, unit):
        least = min(least, planner(part).peak_bytes)
        if least <= room:
            return False
    found = f"it takes {least:,} bytes of {room:,}"
    remedy = "Use a narrower dtype or more slices, or split the channels or the batch."
    card.breach("a slice of the image must fit in L1", found, remedy, Harm.MEMORY)
    return False


def _slices(image: Image, along: str | None, count: int | None, unit: int) -> Iterator[Image]:
    """A slice of each size that ttnn may choose, the thinnest first."""
    height, width = image.result_size
    for step in range(1, 2 if count else _MOST_SLICINGS_TRIED):
        rows = ceil_div(height, count) if count else step
        columns = round_up(ceil_div(width, count), unit) if count else step * unit
        if along != "DramWidth" and rows < height:
            across = _part(image.across, round_up(width, unit))
            yield Image(image.batch, _part(image.down, rows), across)
        if along != "DramHeight" and columns < width:
            yield replace(image, across=_part(image.across, columns))


def _part(axis: Window, count: int) -> Window:
    """What `count` windows in a row cover."""
    return replace(axis, size=axis.reach(count), before=0, after=0)


def most_cores(layout: MemoryLayout, chip: Chip) -> tuple[int, int]:
    sides = {HEIGHT: (chip.cores, 1), WIDTH: (1, chip.cores), BLOCK: (chip.rows, chip.columns)}
    return sides[layout]


def busy_cores(units: int, most: int, step: int = 1) -> int:
    """The most cores that can take equal multiples of `step` units and leave none idle."""
    share = max(ceil_div(units, most * step), 1) * step
    return max(ceil_div(units, share), 1)


def largest_divisor(number: int, most: int) -> int:
    if number <= most:
        return max(number, 1)
    small = [each for each in range(1, min(most, math.isqrt(number)) + 1) if number % each == 0]
    return max((each for d in small for each in (d, number // d) if each <= most), default=1)
