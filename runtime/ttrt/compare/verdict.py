"""The one verdict on whether a tensor is right."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_UP, Context

import torch

from ttrt.compare.default_rule import RowErrors
from ttrt.compare.limits import DefaultLimits, Limits, default_limits
from ttrt.compare.metrics import Element, Metrics, measure, top1_agreement
from ttrt.compare.rounding import ROUNDING_STEPS, Rounding, narrowest
from ttrt.errors import Error
from ttrt.ir.types import DType
from ttrt.tensor.boundary import Array, as_torch
from ttrt.tensor.shards import Shard
from ttrt.tensor.tensor import Tensor

_EXACT = Limits(tolerance=0)
_ALIKE = 3  # Two errors within this factor are of one size, as in PyTorch's compiler tests.
_MEANINGLESS = 0.5  # With more row error than this, two results share too little to agree.


@dataclass(frozen=True)
class Verdict:
    metrics: Metrics
    limits: Limits
    reason: str | None = None
    """What is wrong, if anything is."""
    severity: float = 0.0
    """The error as a multiple of its limit."""
    element: Element | None = None
    """The element that shows it best."""
    remedy: str = ""
    """The flags that would pass it."""
    integers: bool = False
    """Integers must be equal, whatever the limits."""
    row_error: float | None = None
    """Under the default rule, the mean error of rows as a share of their scale."""
    top1: tuple[int, int] | None = None
    """For logits, in how many rows the first choice is the expected one, and of how many."""
    excuse: str = ""
    """Why it passes although it is past its limit."""
    vacuity: str | None = None
    """What both sides are, if they hold nothing to compare: empty, or all NaN."""
    float64_agrees: bool = False
    """Of a failure: whether the same ops in float64 give the expected values."""

    @property
    def passed(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        return self.passed

    @property
    def badness(self) -> tuple[bool, float, float, int]:
        """Orders verdicts from the best to the worst."""
        return not self.passed, self.severity, self.metrics.error, self.metrics.differing

    @property
    def failure(self) -> str | None:
        """The reason, with the worst element and the limits that would have passed."""
        return self.reason and "; ".join([self.reason, *self._evidence()])

    @property
    def figures(self) -> str:
        found = self.metrics
        text = f"pcc {found.pcc:.6f}, max abs error {found.max_abs:.3g}"
        if self.row_error is not None:
            text += f", row error {self.row_error:.2g}"
        elif found.differing:
            text += f", max rel error {found.max_rel:.3g}"
        return text + (
            ", top-1 agrees in {:,} of {:,} rows".format(*self.top1) if self.top1 else ""
        )

    def parts(self) -> list[str]:
        """All that there is to say, with the reason first."""
        if self.vacuity:
            return [self.reason or self.excuse]
        lead = [self.reason, *self._evidence()] if self.reason else []
        return [*lead, self.figures, f"limits: {self.limits}", *filter(None, [self.excuse])]

    def excused(self, excuse: str) -> "Verdict":
        return replace(self, reason=None, remedy="", excuse=excuse, severity=min(self.severity, 1))

    def _evidence(self) -> list[str]:
        element = [f"worst element {self.element}"] if self.element else []
        return element + ([f"it would pass with {self.remedy}"] if self.remedy else [])

    def __str__(self) -> str:
        return "; ".join(self.parts())


def worst_of(verdicts: Mapping[int, Verdict]) -> int:
    """The device that is furthest off, among those that fail if any does."""
    return max(verdicts, key=lambda device: verdicts[device].badness)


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
    declared = (
        [DType(dtype)] if dtype else [side.dtype for side in sides if isinstance(side, Tensor)]
    )
    return judge_output(ours, theirs, limits or Limits(), Rounding(narrowest(*declared)))


def judge_output(
    actual: Shard, expected: Shard, limits: Limits, rounding: Rounding, exact: Shard | None = None
) -> Verdict:
    """A result must also hold something to compare. `exact` is its value in float64."""
    verdict = judge_shards(actual, expected, limits, rounding)
    if verdict and (lack := vacuity(actual)):
        reason = f"it is {lack} on both sides, so nothing was compared"
        return replace(verdict, reason=reason, severity=math.inf, vacuity=lack)
    if not verdict and exact is not None:
        theirs = judge_shards(exact, expected, verdict.limits, rounding)
        verdict = replace(verdict, float64_agrees=theirs.passed)
        if excuse := _excuse(verdict, actual, expected, exact):
            verdict = verdict.excused(excuse)
    if not verdict.integers and _looks_like_logits(expected, rounding):
        verdict = replace(verdict, top1=top1_agreement(actual, expected))
    return verdict


def vacuity(values: Shard) -> str | None:
    """Why a tensor cannot show that a program is right, if it cannot."""
    if not values.numel():
        return "empty"
    starts_with_nan = values.is_floating_point() and values[(0,) * values.dim()].isnan()
    return "all NaN" if starts_with_nan and values.isnan().all() else None


def judge_shards(
    actual: Shard, expected: Shard, limits: Limits, rounding: Rounding | DType
) -> Verdict:
    if actual.shape != expected.shape:
        raise Error(f"the shape is {list(actual.shape)}, and {list(expected.shape)} was expected")
    if expected.dtype == torch.bool:  # Devices hold booleans as numbers.
        actual = actual.bool()
    if not (actual.is_floating_point() and expected.is_floating_point()):
        return _judge_integers(actual, expected)
    rounding = Rounding(rounding) if isinstance(rounding, DType) else rounding
    if not rounding.truth_values:
        rounding = rounding.through(_precision(actual))
        rounding = rounding.through(_precision(expected), "the expected values")
    limits = limits.over(default_limits(rounding))
    found = measure(actual, expected, limits.rtol or 0)
    if not found.differing:
        return Verdict(found, limits)
    if math.isinf(found.max_abs):
        reason = "only one side has a NaN or Inf, which no limit passes"
        return Verdict(found, limits, reason, math.inf, found.worst)
    if isinstance(limits, DefaultLimits):
        verdict = _by_rows(actual, expected, found, limits)
    else:
        verdict = _by_elements(found, limits)
    return _with_pcc(verdict, ROUNDING_STEPS[rounding.dtype])


def _precision(values: Shard) -> DType:
    return DType.BFLOAT16 if values.dtype in (torch.bfloat16, torch.float16) else DType.FLOAT32


def _judge_integers(actual: Shard, expected: Shard) -> Verdict:
    found = measure(actual, expected)
    if not found.differing:
        return Verdict(found, _EXACT, integers=True)
    reason = f"{found.differing:,} of {expected.numel():,} integers differ, and must be equal"
    return Verdict(found, _EXACT, reason, math.inf, found.worst, integers=True)


def _by_rows(actual: Shard, expected: Shard, found: Metrics, limits: DefaultLimits) -> Verdict:
    rows = RowErrors(actual, expected, limits)
    if not rows.failure:
        return Verdict(found, limits, None, rows.severity, row_error=rows.mean)
    reason, element = str(rows.failure), rows.worst_in(rows.failure.row)
    return Verdict(
        found, limits, reason, rows.severity, element, _remedy(found), row_error=rows.mean
    )


def _by_elements(found: Metrics, limits: Limits) -> Verdict:
    allowed = (limits.tolerance or 0) * found.scale + (limits.atol or 0)
    severity = found.excess / allowed if allowed else math.inf if found.excess else 0.0
    if found.excess <= allowed:
        return Verdict(found, limits, None, severity)
    beyond = " beyond rtol" if limits.rtol else ""
    reason = f"an element is off by {found.excess:.3g}{beyond} (limit {allowed:.3g})"
    return Verdict(found, limits, reason, severity, found.worst, _remedy(found))


def _remedy(found: Metrics) -> str:
    share = f" (or --tolerance {rounded_up(found.error)})" if found.scale else ""
    return f"--atol {rounded_up(found.excess)}{share}"


def _with_pcc(verdict: Verdict, rounding_step: float) -> Verdict:
    found, least = verdict.metrics, verdict.limits.pcc
    # Rounding alone can ruin the correlation of a nearly constant tensor.
    beyond_rounding = found.max_abs > rounding_step * found.scale
    if least is None or not (found.correlates and beyond_rounding and found.pcc < least):
        return verdict
    remedies = (verdict.remedy, f"--pcc {math.floor(found.pcc * 1e6) / 1e6:g}")
    return replace(
        verdict,
        reason=verdict.reason or f"the correlation is {found.pcc:.6f} (limit {least:g})",
        severity=max(verdict.severity, (1 - found.pcc) / (1 - least) if least < 1 else math.inf),
        element=verdict.element or found.worst,
        remedy=" and ".join(filter(None, remedies)),
    )


def _excuse(verdict: Verdict, actual: Shard, expected: Shard, exact: Shard) -> str | None:
    """Rounding explains a difference if it takes both sides about as far from float64.

    `exact` follows the binary's ops. So an expected value that is much further from it than ours
    is no excuse: it is the sign of a binary that computes something else.
    """
    limits = verdict.limits
    if verdict.row_error is None or verdict.row_error > _MEANINGLESS or limits.pcc is not None:
        return None
    ours, theirs = (judge_shards(side, exact, limits, Rounding()) for side in (actual, expected))
    if not (ours.row_error and theirs.row_error):
        return None
    ratios = ours.row_error / theirs.row_error, ours.severity / theirs.severity
    if not all(1 / _ALIKE <= ratio <= _ALIKE for ratio in ratios):
        return None
    return (
        f"past that limit, but rounding explains it: against float64, its row error is "
        f"{ours.row_error:.2g}, and that of the expected values is {theirs.row_error:.2g}"
    )


def _looks_like_logits(values: Shard, rounding: Rounding) -> bool:
    classes = values.shape[-1] if values.dim() and values.numel() else 0
    # Hidden sizes are multiples of 128, and smaller than vocabularies.
    is_vocabulary = classes >= 1000 and (classes % 128 != 0 or classes > 20_000)
    return is_vocabulary or (rounding.scores and classes > 1)


def rounded_up(value: float) -> str:
    """Three digits, of a limit that `value` is sure to be within."""
    return f"{float(Context(prec=3, rounding=ROUND_UP).create_decimal(value)):.3g}"
