"""Turn elementwise calls and copies into loops, and join each loop with those that feed only it.

Only functions that IEEE 754 defines exactly are taken, so torch's bits do not depend on its kernel.
"""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from ttrt.executor.fusion.work import (
    Apply,
    Computation,
    Elementwise,
    Storage,
    Term,
    View,
    count_reads,
    parts,
    substituted,
)

COMPARISONS = {"eq": "oeq", "ne": "une", "gt": "ogt", "ge": "oge", "lt": "olt", "le": "ole"}
ELEMENTWISE = {"add": 2, "sub": 2, "mul": 2, "div": 2, "neg": 1, "relu": 1, "rsqrt": 1, "where": 3}
ELEMENTWISE |= dict.fromkeys(COMPARISONS, 2)  # Each with the number of its operands.
_CONVERSIONS = {"to", "float", "bfloat16", "bool", "contiguous", "to_bfloat16"}
_FLOATS = {torch.float32, torch.bfloat16}
_RELU_KEEPS_THE_SIGN_OF_ZERO = bool(torch.full((65,), -0.0, device="cpu").relu().signbit().all())
_MOST_PARTS = 48  # Of one loop, so that time to compile grows no faster than the program.


def as_loops(name: str, arguments: list[Any], keywords: Any, result: View) -> list[Elementwise]:
    """The loops that do what this call does, if any can."""
    first = arguments[0]
    if not result.is_dense:
        return []
    if name == "cat" and len(arguments) == 2:
        return _concatenation(first, arguments[1] % len(result.shape), result)
    if name in ("reshape", "flatten"):
        strides = tuple(math.prod(first.shape[axis + 1 :]) for axis in range(len(first.shape)))
        return [Elementwise(View(result.storage, first.shape, strides), first)]
    if name in _CONVERSIONS and first.dtype is result.dtype:
        return [Elementwise(result, first)]
    if name in _CONVERSIONS and {first.dtype, result.dtype} <= {*_FLOATS, torch.bool}:
        return [Elementwise(result, Apply("to", (first,), result.dtype))]
    is_plain = ELEMENTWISE.get(name) == len(arguments) and not keywords
    if is_plain and _is_exact(name, arguments, result.dtype):
        terms = (a.expand(result.shape) if isinstance(a, View) else float(a) for a in arguments)
        return [Elementwise(result, Apply(name, tuple(terms), result.dtype))]
    return []


def _concatenation(pieces: list[View], axis: int, result: View) -> list[Elementwise]:
    if any(piece.dtype is not result.dtype for piece in pieces):
        return []
    starts = accumulate((piece.shape[axis] for piece in pieces), initial=0)
    return [
        Elementwise(result.narrow(axis, start, piece.shape[axis]), piece)
        for piece, start in zip(pieces, starts, strict=False)
    ]


def _is_exact(name: str, arguments: list[Any], result: torch.dtype) -> bool:
    """torch has several ways to promote types and to round a number, so those are left to it."""
    if name == "where" and arguments[0].dtype is not torch.bool:
        return False
    values = arguments[name == "where" :]
    dtypes = {value.dtype if isinstance(value, View) else type(value) for value in values}
    if name == "relu" and not _RELU_KEEPS_THE_SIGN_OF_ZERO:
        return False
    if 0 in values:  # As keys of compiled loops, the two zeros would be equal.
        return False
    if dtypes in ({torch.float32, float}, _FLOATS):
        return name in ("add", "sub", "mul") and result is torch.float32
    return dtypes == {torch.float32} or (dtypes == {torch.bfloat16} and name != "rsqrt")


def fused(works: Sequence[Computation], outputs: Sequence[View]) -> list[Computation]:
    """A result that only one loop reads, an element at a time, is never stored."""
    reads = count_reads(works, outputs)
    kept: dict[int, Computation] = {}
    private: dict[Storage, tuple[int, Elementwise]] = {}
    size = 0  # Of the loop that is growing.

    def inlined(view: View) -> Term:
        nonlocal size
        at, source = private.get(view.storage, (0, None))
        if source is None or size + _size(source) > _MOST_PARTS:
            return view
        if (term := _read_through(view, simplified(source))) is None:
            return view
        size += _size(source)
        del kept[at]
        return term

    for index, work in enumerate(works):
        if isinstance(work, Elementwise):
            size = _size(work)
            work = work._replace(term=substituted(work.term, inlined))
            if reads[work.result.storage] == 1 and work.result.is_dense:
                private[work.result.storage] = index, work
        kept[index] = work
    return list(kept.values())


def _size(loop: Elementwise) -> int:
    return sum(1 for _ in parts(loop.term))


def _read_through(view: View, source: Elementwise) -> Term | None:
    """The term of `source` in the shape of `view`, if each axis of that lies within one of its."""
    if not view.is_dense:
        return None
    own = list(enumerate(zip(source.result.shape, source.result.strides, strict=True)))
    places = [(0, 0)] * len(view.shape)  # The axis of the source, and how many steps along it.
    for axis in view.axes:
        stride, span = view.strides[axis], view.strides[axis] * view.shape[axis]
        within = [(at, stride // s) for at, (n, s) in own if stride % s == 0 == n * s % span]
        if not within:
            return None
        places[axis] = within[0]

    def reshaped(operand: View) -> View:
        strides = tuple(operand.strides[at] * steps for at, steps in places)
        return operand._replace(shape=view.shape, strides=strides)

    return substituted(source.term, reshaped)


def simplified(loop: Elementwise) -> Elementwise:
    """In the order of its result's memory, with as few axes as can be, but at least one."""
    views, shape = [loop.result, *loop.operands], loop.result.shape
    sizes: dict[int, int] = {}
    for axis in loop.result.axes:
        outer = next(reversed(sizes), None)
        if outer is not None and all(
            v.strides[outer] == v.strides[axis] * shape[axis] for v in views
        ):
            sizes[axis] = sizes.pop(outer) * shape[axis]
        else:
            sizes[axis] = shape[axis]
    merged = tuple(sizes.values()) or (1,)
    return loop.over(
        lambda view: view._replace(
            shape=merged, strides=(*(view.strides[a] for a in sizes),) or (1,)
        )
    )
