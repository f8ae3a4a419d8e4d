"""A result of the binary that stands for a value of the source, and how far the two may differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ttrt.compare.source.arrangement import Arrangement, scale_of
from ttrt.compare.source.recording import Result
from ttrt.errors import UnsupportedError
from ttrt.ir.types import DType
from ttrt.stablehlo.trace import Data, Node, Replay, Value
from ttrt.tensor.shards import Shard

TOLERANCES = {
    DType.FLOAT32: 1e-5,
    DType.BFLOAT16: 2.0**-6,
    DType.BFLOAT8_B: 2.0**-5,
    DType.BFLOAT4_B: 0.3,
}
"""What rounding may add from one matched value to the next, by the narrowest type on the way."""

_ALIKE = 3  # Two errors within this factor are of one size.


@dataclass(eq=False)
class Match:
    """A result of the binary that stands for a value of the source."""

    result: Result
    value: Value
    arrangement: Arrangement
    wanted: Data
    """What the source makes of the binary's operands."""
    tolerance: float
    steps: list[Result]
    """The result, after those since the last matched values that lead to it."""
    nodes: list[Node]
    """The source ops over the same stretch."""
    departs: bool = False
    confirmed: bool = True
    """Whether a later op or an output shows that the result does stand for the value."""
    narrowed: Sequence[Node] = ()
    """The source ops that it departs in, where the others are shown to be right."""
    stand_in: Result | None = None
    """A result that is right as what it is, but is used in place of that of `narrowed`."""

    @property
    def held(self) -> Data:
        """The result, in the value's form."""
        whole = len(self.wanted) == 1
        return self.arrangement.to_source(self.result.shards, self.value.type, whole=whole)

    @property
    def agrees_throughout(self) -> bool:
        """Whether most elements agree on their own scale. A few huge ones can hide the rest."""
        held, wanted = self.held[0].double(), self.wanted[0].double()
        agreeing = torch.isclose(held, wanted, _ALIKE * self.tolerance, 0, equal_nan=True)
        return 2 * int(agreeing.sum()) >= agreeing.numel()


def tolerance_of(steps: Sequence[Result], nodes: Sequence[Node]) -> float:
    dtypes = {step.dtype for step in steps if step.inputs}
    if any(x.type.dtype in (torch.bfloat16, torch.float16) for node in nodes for x in node.results):
        dtypes.add(DType.BFLOAT16)
    return max(TOLERANCES.get(dtype, 0) for dtype in {DType.FLOAT32, *dtypes})


def is_rounding(match: Match, replay: Replay) -> bool:
    """Whether the result is about as close to the source in float64 as the source itself is.

    A fused op often rounds less than the steps that it replaces, and that is no error.
    """
    if not match.value.type.dtype.is_floating_point:
        return False
    try:
        exact = replay.in_float64(match.value)
    except UnsupportedError:
        return False
    held = match.held
    return all(
        _largest_gap(held[at % len(held)], wide)
        <= _ALIKE * _largest_gap(wanted, wide) + match.tolerance * scale_of(wide)
        < torch.inf
        for at, (wanted, wide) in enumerate(zip(match.wanted, exact, strict=True))
    )


def _largest_gap(values: Shard, exact: Shard) -> float:
    gaps = (values - exact).abs().where((values != exact) & ~(values.isnan() & exact.isnan()), 0)
    return float(gaps.nan_to_num(torch.inf, torch.inf).max())
