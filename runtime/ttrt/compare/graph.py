"""A run as a flat graph of values, any part of which can be computed again.

A value points to the step that made it, and a step to its operands, but never the other way. So
what no live value leads back to is freed, and a comparison holds only a window of a run.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from operator import or_
from typing import Any, NamedTuple, TypeVar

import torch

from ttrt.compare.jitter import Jitter, Rounding
from ttrt.ir.program import Op
from ttrt.ir.types import DType, Shape
from ttrt.ops.binding import Compute
from ttrt.tensor.shards import Shards

_T = TypeVar("_T")

Key = tuple[int, bool]
"""An output's position, or with True that of an input which is written in place."""
Returned = Mapping[Key, Shards]


@dataclass(eq=False, slots=True)
class RunStep:
    """One execution of an op."""

    op: Op
    number: int
    """Steps are numbered in the order of execution."""
    operands: Sequence["RunValue"]
    compute: Compute
    rounding: Rounding
    computes: bool
    """Whether it does more than move or convert values."""
    decides: bool = False
    """Whether it compares, sorts or rounds to whole numbers."""

    @property
    def inputs(self) -> int:
        return reduce(or_, (each.inputs for each in self.operands), 0)


@dataclass(eq=False)
class RunValue:
    shape: Shape
    dtype: torch.dtype
    precision: DType
    """The float type that it is stored in, or float32 if it is no float."""
    inputs: int
    """A bit for each of the program's inputs that it depends on."""
    step: RunStep | None = None
    """None for an input, and once a comparison has no more need to look behind it."""
    index: int = 0
    """Among the results of its step."""
    shards: Shards | None = None
    """On all devices. None in a reference's graph, and where they are no longer needed."""
    notes: Any = None
    """What the comparison knows of it."""


def held(value: RunValue) -> Shards:
    assert value.shards is not None
    return value.shards


class Graph(NamedTuple):
    """A whole run, with the data of its inputs alone."""

    inputs: Sequence[RunValue]
    values: Sequence[RunValue]
    """The results of all steps, in order."""
    returned: Mapping[Key, RunValue]
    twins: Mapping[RunStep, Sequence[Op]] = {}
    """Further ops that do the same to the same operands, and so share a step."""
    role: str = "reference"
    title: Callable[[Op], str] = lambda op: op.origin or f"ttnn.{op.name}"


def cone(
    values: Iterable[RunValue],
    boundary: Container[RunValue],
    most: float = float("inf"),
    done: Container[RunStep] = (),
) -> list[RunStep] | None:
    """The steps from the boundary to `values`, in order. None if there are more than `most`."""
    found: set[RunStep] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value.step and not (value.step in found or value in boundary or value.step in done):
            found.add(value.step)
            pending += value.step.operands
            if (most := most - bool(value.inputs)) < 0:
                return None
    return sorted(found, key=lambda step: step.number)


def computed(step: RunStep, operands: Sequence[Shards]) -> Sequence[Shards]:
    return step.compute(*operands)


def jittered(jitter: Jitter | None) -> Callable[[RunStep, Sequence[Shards]], Sequence[Shards]]:
    """What `replay` takes for a control run."""
    return partial(_with_jitter, jitter) if jitter else computed


def _with_jitter(jitter: Jitter, step: RunStep, operands: Sequence[Shards]) -> Sequence[Shards]:
    if not step.inputs:  # Positions and masks must not move, and other constants matter little.
        return step.compute(*operands)
    results = step.compute(jitter.before(step.rounding, operands[0]), *operands[1:])
    return [jitter.after(step.rounding, operands, result) for result in results]


def replay(
    values: Sequence[RunValue],
    boundary: Container[RunValue],
    given: Callable[[RunValue], _T],
    run: Callable[[RunStep, Sequence[_T]], Sequence[_T]],
    kept: dict[RunStep, Sequence[_T]] | None = None,
) -> list[_T]:
    """`values` as they follow from those in the boundary, and from inputs, which are `given`.

    Each result is dropped after its last use, unless there is a place where they are `kept`.
    """
    known = {} if kept is None else kept
    steps = cone(values, boundary, done=known) or []
    uses = Counter(x.step for x in (*values, *(x for step in steps for x in step.operands)))

    def fetch(value: RunValue) -> _T:
        if not value.step or value in boundary:
            return given(value)
        result = known[value.step][value.index]
        uses[value.step] -= 1
        if kept is None and not uses[value.step]:
            del known[value.step]
        return result

    for step in steps:
        known[step] = run(step, list(map(fetch, step.operands)))
    return list(map(fetch, values))


@dataclass
class Stretch:
    """What leads to a value since the last ones that were compared."""

    values: list[RunValue] = field(default_factory=list)
    """In order, ending with the value itself."""
    anchors: list[RunValue] = field(default_factory=list)

    @classmethod
    def behind(cls, value: RunValue) -> "Stretch":
        found, pending = {value: None}, [value]
        for each in pending:
            fresh = [x for x in (each.step.operands if each.step else ()) if x not in found]
            found.update(dict.fromkeys(fresh))
            pending += dict.fromkeys(fresh)
        inner = sorted((x for x in found if x.step), key=lambda x: x.step.number if x.step else 0)
        return cls(inner, [x for x in found if not x.step])

    @property
    def steps(self) -> list[RunStep]:
        return list(dict.fromkeys(each.step for each in self.values if each.step))
