"""The verdict on whether a tensor is right, and the rules that need no program."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_UP, Context

import torch

from ttrt.compare import noise
from ttrt.compare.limits import Limits
from ttrt.compare.metrics import Element, Metrics, measure, top1_agreement
from ttrt.compare.wording import percent
from ttrt.errors import Error
from ttrt.ir.types import DType
from ttrt.tensor.boundary import Array, as_torch
from ttrt.tensor.shards import Shard
from ttrt.tensor.tensor import Tensor

_MODEL_ERRORS = {
    DType.FLOAT32: 0.0015,
    DType.BFLOAT16: 0.04,
    DType.BFLOAT8_B: 0.06,
    DType.BFLOAT4_B: 0.45,
}
"""What a whole model may lose to rounding, as a share of its values' spread."""

_SHIFT = 3  # A row has one offset, so chance takes it further than the mean of many errors.
_SHORTEST_ROW = 8  # Fewer elements have no offset of their own.


@dataclass(frozen=True)
class Verdict:
    metrics: Metrics
    limits: Limits
    reason: str | None = None
    """What is wrong, if anything is."""
    severity: float = 0.0
    """The error as a multiple of its limit."""
    basis: str = ""
    """Where the limit comes from, unless the user set it."""
    element: Element | None = None
    """The element that shows the failure best."""
    remedy: str = ""
    """The flags that would pass it."""
    integers: bool = False
    top1: tuple[int, int] | None = None
    """For logits, in how many rows the first choice is the expected one, and of how many."""
    vacuity: str | None = None
    """What both sides are, if they hold nothing to compare: empty, or all NaN."""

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
        return self.reason and "; ".join(self.parts())

    @property
    def limit_text(self) -> str:
        return self.basis or str(self.limits)

    def parts(self, *, verbose: bool = False) -> list[str]:
        """The answer, then the evidence for a failure, and then if `verbose` all the figures."""
        found, parts = self.metrics, [self.reason or self._why_it_passes()]
        parts += [f"worst element {self.element}"] if self.element else []
        parts += [f"it would pass with {self.remedy}"] if self.remedy else []
        if self.top1 and (verbose or not self):
            parts.append("top-1 agrees in {:,} of {:,} rows".format(*self.top1))
        if verbose and found.differing:
            parts.append(f"pcc {found.pcc:.6f}, max abs error {found.max_abs:.3g}")
        if verbose or not (self or self.basis or self.integers or self.vacuity):
            parts.append(f"limits: {self.limit_text}")
        return parts

    def _why_it_passes(self) -> str:
        found = self.metrics
        if not found.differing:
            return f"{self.vacuity}, as expected" if self.vacuity else "equal"
        if self.integers:
            return f"{found.differing:,} integers differ, all at ties that rounding decides"
        if self.limits.bounds_elements:
            return f"off by at most {found.max_abs:.3g} (limit {_allowed(self.limits, found):.3g})"
        allowed = found.rms / self.severity if self.severity else math.inf
        return f"off by {percent(found.rms)} (rounding explains {percent(allowed)})"

    def __str__(self) -> str:
        return "; ".join(self.parts(verbose=True))


def worst_of(verdicts: Mapping[int, Verdict]) -> int:
    """The device that is furthest off, among those that fail if any does."""
    return max(verdicts, key=lambda device: verdicts[device].badness)


def judge(
    actual: Array | Tensor,
    expected: Array | Tensor,
    limits: Limits | None = None,
    dtype: str | None = None,
) -> Verdict:
    """Compare two tensors. The default limit follows `dtype`, or else the narrower of the two."""
    sides = (actual, expected)
    ours, theirs = (
        side.contents.whole() if isinstance(side, Tensor) else as_torch(side) for side in sides
    )
    declared = [DType(dtype)] if dtype else [x.dtype for x in sides if isinstance(x, Tensor)]
    pair = Pair(ours, theirs, limits or Limits(), noise.narrowest(*declared))
    return pair.as_output(pair.by_dtype())


class Pair:
    """Two tensors to be judged. `dtype` is the narrowest type that they were rounded to."""

    def __init__(self, actual: Shard, expected: Shard, limits: Limits, dtype: DType) -> None:
        if actual.shape != expected.shape:
            shapes = f"{list(actual.shape)}, and {list(expected.shape)}"
            raise Error(f"the shape is {shapes} was expected")
        if expected.dtype == torch.bool:  # Devices hold booleans as numbers.
            actual = actual.bool()
        self.actual, self.expected, self.limits = actual, expected, limits
        self.integers = not (actual.is_floating_point() and expected.is_floating_point())
        self.dtype = noise.narrowest(
            dtype, *(noise.precision_of(x.dtype) for x in (actual, expected))
        )
        self.metrics = (
            Metrics() if actual is expected else measure(actual, expected, limits.rtol or 0)
        )

    @property
    def is_settled(self) -> bool:
        """Whether the noise of rounding has no say in the verdict."""
        return self.limits.bounds_elements or not 0 < self.metrics.max_abs < math.inf

    @property
    def errors(self) -> Shard:
        return noise.difference(self.actual, self.expected, torch.finfo(torch.float32).max)

    def by_dtype(self, dtype: DType = DType.FLOAT32) -> Verdict:
        """The rule for all the error of a model of which nothing is known."""
        if self.is_settled or self.integers:
            return self.outright()
        dtype = noise.narrowest(dtype, self.dtype)
        share, rows, errors = _MODEL_ERRORS[dtype], noise.as_rows(self.expected), self.errors
        sizes = rows.abs()
        least = (sizes * (0.75 * noise.STEPS[self.dtype])).clamp_(min=noise.TINY)
        if rows.shape[1] >= _SHORTEST_ROW:  # An offset is as noisy where it nears zero.
            usual = noise.unmasked(sizes)
            offsets, shifts, means = (noise.row_means(x, usual) for x in (rows, errors, sizes))
            offsets = offsets.where(2 * offsets.abs() > means, 0)
            if offsets.any():
                bound = _SHIFT * share * offsets.abs().clamp(min=offsets.abs().median())
                errors -= shifts.clamp(-bound, bound)
                torch.sub(rows, offsets, out=sizes).abs_()
        if not self.expected.all():  # A zero may be a ReLU's, which hides how large its terms were.
            mean = noise.row_means(sizes, noise.unmasked(sizes)).mean().clamp(max=noise.HUGE)
            sizes = sizes.where(rows != 0, mean)
        allowed = least.add_(sizes.add_(noise.usual(sizes)), alpha=share / 2)
        return self.against(allowed, f"the rule for {dtype}", errors)

    def against(self, allowed: Shard, basis: str, errors: Shard | None = None) -> Verdict:
        """`allowed` is the noise of each element."""
        found = noise.excess(self.errors if errors is None else errors, allowed)
        verdict = Verdict(self.metrics, self.limits, None, found.severity, basis)
        if found.severity > 1:
            element = Element.at(found.position, self.actual, self.expected)
            extent = self._extent(found.scope, element)
            reason = f"{extent}: {_times(found.severity)} what rounding explains"
            verdict = replace(verdict, reason=reason, element=element, remedy=self._remedy())
        return self._with_pcc(verdict)

    def outright(self) -> Verdict:
        """With no allowance for noise. Integers must be equal, whatever the limits."""
        found, limits = self.metrics, self.limits
        if not found.differing:
            basis = "" if limits.bounds_elements else "rounding"
            return Verdict(found, limits, basis=basis, integers=self.integers)
        if self.integers:
            reason = f"{found.differing:,} of {self.expected.numel():,} integers differ"
            return Verdict(found, limits, reason, math.inf, "equal", found.worst, integers=True)
        if math.isinf(found.max_abs):
            reason = "only one side has a NaN or Inf, which no limit passes"
            return Verdict(found, limits, reason, math.inf, "finite", found.worst)
        allowed = (limits.tolerance or 0) * found.scale + (limits.atol or 0)
        severity = found.excess / allowed if allowed else math.inf if found.excess else 0.0
        verdict = Verdict(found, limits, None, severity)
        if found.excess > allowed:
            beyond = " beyond rtol" if limits.rtol else ""
            reason = f"an element is off by {found.excess:.3g}{beyond} (limit {allowed:.3g})"
            verdict = replace(verdict, reason=reason, element=found.worst, remedy=self._remedy())
        return self._with_pcc(verdict)

    def as_output(self, verdict: Verdict) -> Verdict:
        """An output must also hold something to compare."""
        if verdict and (lack := vacuity(self.actual)):
            reason = f"it is {lack} on both sides, so nothing was compared"
            return replace(verdict, reason=reason, severity=math.inf, vacuity=lack)
        if self.integers:
            return verdict
        return replace(verdict, top1=top1_agreement(self.actual, self.expected))

    def _extent(self, scope: str, element: Element) -> str:
        *row, column = element.position or (0,)
        if scope == "whole" or self.expected.numel() == 1:
            return f"off by {percent(self.metrics.rms)} of its size"
        part, name = {
            "row": (tuple(row), f"row {row}"),
            "column": ((..., column), f"column {column}"),
            "element": (element.position, "one element"),
        }[scope]
        share = measure(self.actual[part], self.expected[part]).rms
        return f"{name} is off by {percent(share)} of its size"

    def _remedy(self) -> str:
        found = self.metrics
        share = f" (or --tolerance {rounded_up(found.error)})" if found.scale else ""
        return f"--atol {rounded_up(found.excess)}{share}"

    def _with_pcc(self, verdict: Verdict) -> Verdict:
        found, least = self.metrics, self.limits.pcc
        # Rounding alone can ruin the correlation of a nearly constant tensor.
        beyond_rounding = found.max_abs > noise.STEPS[self.dtype] * found.scale
        if least is None or not (found.correlates and beyond_rounding and found.pcc < least):
            return verdict
        remedies = (verdict.remedy, f"--pcc {math.floor(found.pcc * 1e6) / 1e6:g}")
        shortfall = (1 - found.pcc) / (1 - least) if least < 1 else math.inf
        return replace(
            verdict,
            reason=verdict.reason or f"the correlation is {found.pcc:.6f} (limit {least:g})",
            severity=max(verdict.severity, shortfall),
            element=verdict.element or found.worst,
            remedy=" and ".join(filter(None, remedies)),
        )


def _allowed(limits: Limits, found: Metrics) -> float:
    at_worst = abs(found.worst.expected) if found.worst else 0
    return (
        (limits.tolerance or 0) * found.scale + (limits.atol or 0) + (limits.rtol or 0) * at_worst
    )


def _times(factor: float) -> str:
    if factor >= 1e6:
        return "far beyond"
    return f"{factor:,.0f} times" if factor >= 100 else f"{factor:.3g} times"


def vacuity(values: Shard) -> str | None:
    """Why a tensor cannot show that a program is right, if it cannot."""
    if not values.numel():
        return "empty"
    starts_with_nan = values.is_floating_point() and values[(0,) * values.dim()].isnan()
    return "all NaN" if starts_with_nan and values.isnan().all() else None


def rounded_up(value: float) -> str:
    """Three digits, of a limit that `value` is sure to be within."""
    sure = value * (1 + 2.0**-22)  # It may have been measured in float32.
    return f"{float(Context(prec=3, rounding=ROUND_UP).create_decimal(sure)):.3g}"
