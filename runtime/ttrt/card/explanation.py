"""A region's usage in words: how full it gets, what fills it, and what would help."""

from collections.abc import Iterator

from ttrt.card.account import Purpose, Usage
from ttrt.card.terms import BF4, BF8
from ttrt.errors import abridged
from ttrt.ir.types import DType, ceil_div

_SHOWN_GROUPS = 8
_SHOWN_REMEDIES = 3
_NAME_WIDTH = 56


def amount(size: float) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size >= 1 << shift:
            return f"{size / (1 << shift):.2f} {unit}"
    return f"{size:.0f} B"


def _shown(usage: Usage, size: int) -> str:
    """L1 is spoken of by the core."""
    return amount(size / usage.banks if usage.name.startswith("L1") else size)


def fullness(usage: Usage) -> str:
    """`peak DRAM: 15.20 GiB of 11.97 GiB a device (127%), 3.23 GiB too much`."""
    each = "a core" if usage.name.startswith("L1") else "a device"
    share = f" ({usage.peak / usage.capacity:.0%})" if usage.capacity else ""
    excess = f", {_shown(usage, usage.excess)} too much" if usage.excess else ""
    sizes = f"{_shown(usage, usage.peak)} of {_shown(usage, usage.capacity)}"
    return f"peak {usage.name}: {sizes} {each}{share}{excess}"


def where(usage: Usage) -> str:
    if not (op := usage.op):
        return "before any op"
    program = "" if op.program == "main" else f" of {abridged(op.program, 40)}"
    source = f" at {abridged(usage.source, 60)}" if usage.source else ""
    return f"in op {op.index} ({abridged(op.name, 40)}){program}{source}"


def contents(usage: Usage) -> Iterator[str]:
    """The peak by purpose, and then its largest tensors."""
    for kind, size in usage.kinds.items():
        yield f"{_shown(usage, size):>13} {size / usage.peak:4.0%}  {kind}"
    groups = usage.live()
    shown, rest = groups[:_SHOWN_GROUPS], groups[_SHOWN_GROUPS:]
    names = [f"{g.copies} x " * (g.copies > 1) + _tail(g.name) for g in shown]
    if shown:
        yield "  the largest tensors there:"
    for name, group in zip(names, shown, strict=True):
        type = f"{group.type.dtype}{list(group.type.shape)}"
        yield f"{_shown(usage, group.size):>13}  {name:{max(map(len, names))}}  {type}"
    if rest:
        size, count = sum(group.size for group in rest), sum(group.copies for group in rest)
        yield f"{_shown(usage, size):>13}  {count:,} more"


def _tail(name: str) -> str:
    """The end of a long name says the most."""
    return abridged(name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}")


def remedies(usage: Usage, devices: int) -> Iterator[str]:
    """For DRAM that overflows. Each saving is of the peak as it is, so the peak may then move."""
    yield "  what would help most:"
    savings = [(size, step) for size, step in _savings(usage) if size > usage.excess // 10]
    for size, step in sorted(savings, reverse=True)[:_SHOWN_REMEDIES]:
        enough = "" if size >= usage.excess else ", which is not enough alone"
        yield f"    {step}: saves about {amount(size)}{enough}"
    if usage.capacity:
        least = ceil_div(usage.peak * devices, usage.capacity)
        yield f"    shard it over more devices: at least {least:,} if all of it divides evenly"


def _savings(usage: Usage) -> Iterator[tuple[int, str]]:
    live, kinds = usage.tensors_at(usage.step), usage.kinds

    def narrowed(dtype: DType) -> int:
        factors = (each for each in live if each.is_factor and each.kind is Purpose.WEIGHTS)
        ratios = ((each.size, dtype.tile_bytes / each.type.dtype.tile_bytes) for each in factors)
        return int(sum(size * (1 - ratio) for size, ratio in ratios if ratio < 1))

    yield narrowed(BF8), "store the weights of matmuls as bfp_bf8"
    if narrowed(BF8) < usage.excess:
        yield narrowed(BF4), "store the weights of matmuls as bfp_bf4"
    yield kinds.get(Purpose.PREPARED, 0), "keep only one copy of each weight on the device"
    fixed = sum(each.size for each in live if each.kind in (Purpose.WEIGHTS, Purpose.PREPARED))
    if fixed < usage.capacity:  # All else grows with the batch or the sequence.
        times = ceil_div(usage.peak - fixed, usage.capacity - fixed)
        yield (
            (usage.peak - fixed) * (times - 1) // times,
            f"cut the batch or the sequence to 1/{times}",
        )
    if worst := max(live, key=lambda each: each.padding, default=None):
        shapes = f"avoid shapes that tiles pad, such as {list(worst.type.shape)}"
        yield kinds.get(Purpose.PADDING, 0), shapes
    yield kinds.get(Purpose.GAPS, 0), "close the gaps, by fewer reshapes or smaller tensors"
