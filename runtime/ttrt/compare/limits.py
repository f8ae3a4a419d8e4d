"""How much error a verdict lets pass."""

import math
from dataclasses import dataclass, replace

from ttrt.errors import Error
from ttrt.ir.types import DType

UNDERFLOW = 2.0**-126
"""An `atol` that forgives only what is too small for any float type, so it is not printed."""


@dataclass(frozen=True)
class Limits:
    """An element passes within `tolerance * max|expected| + atol + rtol * |expected|`.

    A limit left at None follows the dtype. Giving `atol` or `rtol` replaces `tolerance`, and giving
    any of the three drops the default for `pcc`.
    """

    pcc: float | None = None
    atol: float | None = None
    rtol: float | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            low, high = (-1, 1) if name == "pcc" else (0, math.inf)
            if limit is not None and not (low <= limit <= high and math.isfinite(limit)):
                raise Error(f"{name} must be a finite number from {low} to {high}, not {limit}")

    def over(self, defaults: "Limits") -> "Limits":
        """These limits, with what they leave open taken from `defaults`."""
        if (self.atol, self.rtol, self.tolerance) != (None, None, None):
            return self
        return defaults if self.pcc is None else replace(defaults, pcc=self.pcc)

    def __str__(self) -> str:
        parts = [f"{name} {limit:g}" for name, limit in vars(self).items() if limit]
        parts = [part for part in parts if part != f"atol {UNDERFLOW:g}"]
        return ", ".join(parts) if self.tolerance or self.atol or self.rtol else "exact"


DEFAULT_LIMITS = {
    DType.FLOAT32: Limits(pcc=0.99, tolerance=1e-3),
    DType.BFLOAT16: Limits(pcc=0.99, tolerance=4e-2),
    DType.BFLOAT8_B: Limits(pcc=0.99, tolerance=8e-2),
    DType.BFLOAT4_B: Limits(pcc=0.9, tolerance=0.5),
}
