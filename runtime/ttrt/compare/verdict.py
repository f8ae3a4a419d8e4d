"""The one verdict on whether a tensor is right."""

import math
from dataclasses import dataclass
from decimal import ROUND_UP, Context

import torch

from ttrt.compare.limits import DEFAULT_LIMITS, Limits
from ttrt.compare.metrics import Metrics, measure
from ttrt.errors import Error
from ttrt.ir.types import DType
from ttrt.tensor.boundary import Array, as_torch
from ttrt.tensor.shards import Shard
from ttrt.tensor.tensor import Tensor

ROUNDING_STEPS = {
    DType.FLOAT32: 2.0**-23,
    DType.BFLOAT16: 2.0**-7,
    DType.BFLOAT8_B: 2.0**-6,
    DType.BFLOAT4_B: 2.0**-2,
}
"""The gap between neighbouring values, at most, as a share of the larger."""


_EXACT = Limits(tolerance=0)


@dataclass(frozen=True)
class Verdict:
    metrics: Metrics
    limits: Limits
    failure: str | None = None
    """What is wrong, and the limit that would have passed."""
    integers: bool = False
    """Integers must be equal, whatever the limits."""

    @property
    def passed(self) -> bool:
        return self.failure is None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        found = self.metrics
        figures = (
            f"pcc {found.pcc:.6f}, max abs error {found.max_abs:.3g}, "
            f"max rel error {found.max_rel:.3g} (limits: {self.limits})"
        )
        return figures if self.passed else f"{figures}; {self.failure}"


def judge(
    actual: Array | Tensor,
    expected: Array | Tensor,
    limits: Limits | None = None,
    dtype: str | None = None,
) -> Verdict:
    """Compare two tensors. Default limits follow `dtype`, or else the narrower of the two."""
    sides = (actual, expected)
    ours, theirs = (
        side.contents.whole() if isinstance(side, Tensor) else as_torch(side) for side in sides
    )
    if ours.shape != theirs.shape:
        raise Error(f"the shape is {list(ours.shape)}, and {list(theirs.shape)} was expected")
    declared = (
        [DType(dtype)] if dtype else [side.dtype for side in sides if isinstance(side, Tensor)]
    )
    precision = narrowest(*declared, _precision(ours), _precision(theirs))
    return judge_shards(
        ours, theirs, (limits or Limits()).over(DEFAULT_LIMITS[precision]), precision
    )


def narrowest(*dtypes: DType) -> DType:
    """The least precise float type among `dtypes`; float32 if there is none."""
    floats = (dtype for dtype in dtypes if dtype.is_float)
    return max(floats, key=ROUNDING_STEPS.__getitem__, default=DType.FLOAT32)


def _precision(values: Shard) -> DType:
    return DType.BFLOAT16 if values.dtype in (torch.bfloat16, torch.float16) else DType.FLOAT32


def judge_shards(actual: Shard, expected: Shard, limits: Limits, precision: DType) -> Verdict:
    if expected.dtype == torch.bool:  # Devices hold booleans as numbers.
        actual = actual.bool()
    integers = not (actual.is_floating_point() and expected.is_floating_point())
    if integers:
        limits = _EXACT
    found = measure(actual, expected, limits.rtol or 0)
    if integers and found.differing:
        failure = f"{found.differing:,} of {expected.numel():,} integers differ, and must be equal"
        return Verdict(found, limits, f"{failure}; element {found.worst}", integers)
    return Verdict(found, limits, _failure(found, limits, ROUNDING_STEPS[precision]), integers)


def _failure(found: Metrics, limits: Limits, rounding_step: float) -> str | None:
    if math.isinf(found.max_abs):
        return f"element {found.worst}; no limit passes a NaN or Inf that only one side has"
    remedies = []
    if found.excess > (limits.tolerance or 0) * found.scale + (limits.atol or 0):
        share = f" (or --tolerance {rounded_up(found.error)})" if found.scale else ""
        remedies.append(f"--atol {rounded_up(found.excess)}{share}")
    # Rounding alone can ruin the correlation of a nearly constant tensor.
    beyond_rounding = found.max_abs > rounding_step * found.scale
    if limits.pcc is not None and found.correlates and beyond_rounding and found.pcc < limits.pcc:
        remedies.append(f"--pcc {math.floor(found.pcc * 1e6) / 1e6:g}")
    if not remedies:
        return None
    return f"worst element {found.worst}; it would pass with {' and '.join(remedies)}"


def rounded_up(value: float) -> str:
    """Three digits, of a limit that `value` is sure to be within."""
    return f"{float(Context(prec=3, rounding=ROUND_UP).create_decimal(value)):.3g}"
