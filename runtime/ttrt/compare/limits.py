"""How much error a verdict lets pass."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from ttrt.compare.rounding import MODEL_DEPTH, Rounding
from ttrt.errors import Error
from ttrt.ir.types import DType

_NAMES = ("pcc", "atol", "rtol", "tolerance")

_ROW_ERRORS = {
    DType.FLOAT32: 0.0015,
    DType.BFLOAT16: 0.035,
    DType.BFLOAT8_B: 0.055,
    DType.BFLOAT4_B: 0.4,
}
_USUAL_DEPTH = 64  # The depth at which those hold.
_LEAST_GROWTH, _MOST_GROWTH = 0.5, 1.6

# Rounding errors have no common sign, so they change the spread little at any depth.
_GAINS = {
    DType.FLOAT32: 0.001,
    DType.BFLOAT16: 0.01,
    DType.BFLOAT8_B: 0.016,
    DType.BFLOAT4_B: 0.25,  # A device truncates to it.
}

_OWN_ROW_ERRORS = {
    DType.FLOAT32: 1e-4,
    DType.BFLOAT16: 2.0**-8,
    DType.BFLOAT8_B: 2.0**-6,
    DType.BFLOAT4_B: 0.25,
}


@dataclass(frozen=True)
class Limits:
    """An element passes within `tolerance * max|expected| + atol + rtol * |expected|`.

    Giving any of those three replaces the default rule. `pcc` is checked on top of either.
    """

    pcc: float | None = None
    atol: float | None = None
    rtol: float | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        for name in _NAMES:
            limit = getattr(self, name)
            low, high = (-1, 1) if name == "pcc" else (0, math.inf)
            if limit is not None and not (low <= limit <= high and math.isfinite(limit)):
                raise Error(f"{name} must be a finite number from {low} to {high}, not {limit}")

    @property
    def bounds_elements(self) -> bool:
        return (self.atol, self.rtol, self.tolerance) != (None, None, None)

    def over(self, defaults: "Limits") -> "Limits":
        """These limits, with what they leave open taken from `defaults`."""
        if self.bounds_elements or isinstance(self, DefaultLimits):
            return self
        return defaults if self.pcc is None else replace(defaults, pcc=self.pcc)

    def __str__(self) -> str:
        parts = [f"{name} {getattr(self, name):g}" for name in _NAMES if getattr(self, name)]
        return ", ".join(parts) if self.tolerance or self.atol or self.rtol else "exact"


class FileLimits(Limits):
    """Those that a file of expected outputs states."""

    def __str__(self) -> str:
        return f"{super().__str__()}, from the expected file"


@dataclass(frozen=True)
class DefaultLimits(Limits):
    """The default rule, which `default_rule.py` applies."""

    row_error: float = 0.0
    """The mean error that rows may have, as a share of their scale."""
    gain: float = 0.0
    """By what share the spread of all rows may grow or shrink."""
    precision: DType = DType.FLOAT32
    """The narrowest type that the values themselves were rounded to."""
    basis: str = ""

    def __str__(self) -> str:
        pcc = "" if self.pcc is None else f"pcc {self.pcc:g}, "
        return f"{pcc}row error {self.row_error:.2g}, for {self.basis}"


@lru_cache(1024)
def default_limits(rounding: Rounding) -> DefaultLimits:
    """For all the error since the inputs. It grows slowly with depth, as that of models does."""
    dtype, depth = rounding.dtype, rounding.depth
    growth = ((MODEL_DEPTH if depth is None else depth) / _USUAL_DEPTH) ** (1 / 6)
    limit = _ROW_ERRORS[dtype] * min(max(growth, _LEAST_GROWTH), _MOST_GROWTH)
    limit = max(limit, _OWN_ROW_ERRORS[dtype])
    basis = f"{dtype} from {rounding.source}" if rounding.source else str(dtype)
    basis += f" at depth {depth}" if depth else ""
    precision = DType.BFLOAT16 if rounding.summed else dtype
    return DefaultLimits(
        row_error=float(f"{limit:.2g}"), gain=_GAINS[dtype], precision=precision, basis=basis
    )


OWN_LIMITS = {
    dtype: DefaultLimits(row_error=limit, gain=limit / 2, precision=dtype, basis=f"one {dtype} op")
    for dtype, limit in _OWN_ROW_ERRORS.items()
}
"""What one op may add: little more than the rounding of its result."""
