"""The geometry of convolutions and pools."""

from collections.abc import Sequence
from dataclasses import dataclass

from ttrt import limits
from ttrt.errors import Error, UnsupportedError
from ttrt.ir.types import ceil_div

Sides = tuple[int, int]
"""The padding before and after an axis."""


@dataclass(frozen=True)
class Window:
    """How a kernel slides along one spatial axis, of `size` elements."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def reach(self, count: int) -> int:
        """The length that `count` successive windows cover."""
        return (count - 1) * self.stride + self.span

    def count(self, ceil_mode: bool = False) -> int:
        room = self.before + self.size + self.after - self.span
        if not ceil_mode:
            return room // self.stride + 1
        count = ceil_div(room, self.stride) + 1
        starts_past_the_input = (count - 1) * self.stride >= self.before + self.size
        return count - starts_past_the_input


def windows(
    sizes: Sequence[int],
    kernel_size: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[Sides],
) -> list[Window]:
    if min(*kernel_size, *stride, *dilation) < 1:
        raise Error("its kernel size, stride and dilation must be positive")
    farthest = max(*stride, *dilation, *(abs(side) for sides in padding for side in sides))
    if farthest > max(sizes) + limits.WINDOW_OVERREACH:
        raise UnsupportedError(
            f"a stride, dilation or padding of {farthest:,} is out of all proportion "
            f"to an input of size {list(sizes)}"
        )
    axes = zip(sizes, kernel_size, stride, dilation, padding, strict=True)
    return [Window(size, kernel, step, gap, *sides) for size, kernel, step, gap, sides in axes]


def padding_sides(name: str, padding: Sequence[int]) -> list[Sides]:
    """The `padding` field of the op `name`, for each spatial axis."""
    if name == "conv1d":
        before, after = padding
        return [(before, after)]
    if len(padding) != 4:
        return [(size, size) for size in padding]
    if name == "conv2d":
        top, bottom, left, right = padding
    else:
        top, left, bottom, right = padding
    return [(top, bottom), (left, right)]
