"""How convolutions and pools spread an image over the cores.

Each core gets a shard of the image. The halo op then makes a copy of it with the rows around it
that its windows also cover.
"""

import math
from dataclasses import dataclass

from ttrt.ir.card.launch import BLOCK, HEIGHT, WIDTH, Target
from ttrt.ir.card.storage import shard_grid, sharding
from ttrt.ir.types import MemoryConfig, MemoryLayout, TensorType, ceil_div
from ttrt.ir.windows import Window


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
        starts = range(0, self.result_pixels, share)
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

    def memory(self, rows: int, columns: int) -> MemoryConfig:
        return MemoryConfig("l1", self.layout, (rows, columns), self.down * self.across)


def most_cores(layout: MemoryLayout, target: Target) -> tuple[int, int]:
    sides = {
        HEIGHT: (target.cores, 1),
        WIDTH: (1, target.cores),
        BLOCK: (target.rows, target.columns),
    }
    return sides[layout]


def busy_cores(units: int, most: int, step: int = 1) -> int:
    """The most cores that can take equal multiples of `step` units and leave none idle."""
    for cores in range(most, 1, -1):
        if ceil_div(units, cores * step) * step * (cores - 1) < units:
            return cores
    return 1


def largest_divisor(number: int, most: int) -> int:
    return next(each for each in range(max(most, 1), 0, -1) if number % each == 0)
