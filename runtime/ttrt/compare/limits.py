"""How much error a verdict lets pass."""

import math
from dataclasses import dataclass, replace

from ttrt.errors import Error

_NAMES = ("pcc", "atol", "rtol", "tolerance")


@dataclass(frozen=True)
class Limits:
    """An element passes within `tolerance * max|expected| + atol + rtol * |expected|`.

    Giving any of those three replaces the measured limit. `pcc` is checked on top of either.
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
        if self.bounds_elements:
            return self
        return defaults if self.pcc is None else replace(defaults, pcc=self.pcc)

    def __str__(self) -> str:
        parts = [f"{name} {getattr(self, name):g}" for name in _NAMES if getattr(self, name)]
        return ", ".join(parts) if self.tolerance or self.atol or self.rtol else "exact"


class FileLimits(Limits):
    """Those that a file of expected outputs states."""

    def __str__(self) -> str:
        return f"{super().__str__()}, from the expected file"
