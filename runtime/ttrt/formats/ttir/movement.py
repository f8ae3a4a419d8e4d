"""The rules for ops that rearrange values by their attributes."""

import math
import re
from collections.abc import Sequence

from ttrt.errors import Error
from ttrt.formats.ttir.rules import lowers, refuse, same_as
from ttrt.formats.ttir.site import Site, other_axes, sizes
from ttrt.ir.shapes import axis
from ttrt.ir.types import TensorRef

same_as("permute repeat_interleave slice_dynamic slice_static transpose")
refuse("alloc dealloc ttnn_metal_layout_cast", "it is about a card's memory")

_AXIS_GROUP = re.compile(r"\(([^()]*+)\)|([^\s()]++)")


@lowers("reshape", "squeeze", "unsqueeze")
def _reshape(site: Site, input: TensorRef, *, shape: object = None, dim: int = 0) -> TensorRef:
    return site.result("reshape", input, shape=list(site.shape))


@lowers("to_layout")
def _to_layout(site: Site, input: TensorRef) -> TensorRef:
    return site.result("to_layout", input)


@lowers("optimization_barrier")
def _barrier(site: Site, *inputs: TensorRef) -> Sequence[TensorRef]:
    return inputs


@lowers("concat")
def _concat(site: Site, *inputs: TensorRef, dim: int) -> TensorRef:
    return site.result("concat", *inputs, dim=dim)


@lowers("broadcast")
def _broadcast(site: Site, input: TensorRef, *, broadcast_dimensions: object = None) -> TensorRef:
    return site.broadcast(input)


@lowers("repeat")
def _repeat(site: Site, input: TensorRef, *, repeat_dimensions: list[int]) -> TensorRef:
    return site.result("repeat", input, repeat_dims=repeat_dimensions)


@lowers("pad")
def _pad(site: Site, input: TensorRef, *, padding: list[int], value: float) -> TensorRef:
    return site.pad(input, by_axis(padding, len(input.shape)), value)


def by_axis(padding: Sequence[int], rank: int) -> dict[int, Sequence[int]]:
    if len(padding) != 2 * rank:
        raise Error(f"its padding must have two sides for each of {rank} axes")
    return {at: padding[2 * at : 2 * at + 2] for at in range(rank)}


@lowers("reverse")
def _reverse(site: Site, input: TensorRef, *, dimensions: list[int]) -> TensorRef:
    rank = len(input.shape)
    return site.slice(input, {axis(dim, rank): slice(None, None, -1) for dim in dimensions})


@lowers("index")
def _index(site: Site, input: TensorRef, *, dim: int, begin: int, end: int, step: int) -> TensorRef:
    return site.slice(input, {axis(dim, len(input.shape)): slice(begin, end, step)})


@lowers("index_select")
def _index_select(
    site: Site, input: TensorRef, *, dim: int, begin: int, length: int, stride: int = 0
) -> TensorRef:
    """It takes `length` elements, again and again, `stride` apart."""
    dim = axis(dim, len(input.shape))
    others = other_axes(len(input.shape), [dim])
    starts = site.count(site.shape[dim] // length, stride or length, begin)
    blocks = unfolded(site, site.grouped(input, [dim], others), starts, site.count(length))
    moved = site.reshape(blocks, [site.shape[dim], *sizes(input, others)])
    return site.unpermute(moved, [dim, *others])


def unfolded(site: Site, rows: TensorRef, starts: TensorRef, offsets: TensorRef) -> TensorRef:
    """[start, offset, column] of a matrix."""
    places = site.op("add", site.reshape(starts, [starts.type.volume, 1]), offsets)
    return site.op("embedding", places, rows, dtype=rows.dtype)


@lowers("rearrange")
def _rearrange(site: Site, input: TensorRef, *, pattern: str) -> TensorRef:
    """The pattern is that of einops, as in "b (h w) -> w b h"."""
    before, after = (
        [(several or one).split() for several, one in _AXIS_GROUP.findall(side)]
        for side in pattern.split("->")
    )
    groups = [*zip(before, input.shape, strict=True), *zip(after, site.shape, strict=True)]
    known: dict[str, int] = {}
    for group, size in groups * len(groups):  # One size may reveal another.
        if len(unknown := [name for name in group if name not in known]) == 1:
            known[unknown[0]] = size // math.prod(known.get(name, 1) for name in group)
    names, wanted = ([name for group in side for name in group] for side in (before, after))
    split = site.reshape(input, [known[name] for name in names])
    return site.reshape(site.permute(split, map(names.index, wanted)), site.shape)
