"""What a search for precision found."""

import html
import json
from collections import Counter
from dataclasses import dataclass

from ttrt.card.explanation import amount
from ttrt.compare.wording import wrapped
from ttrt.files import PathLike, write_file
from ttrt.frameworks.precision.plot import Dot, page, plot


@dataclass(frozen=True, repr=False)
class PrecisionPlan:
    """It is true if it is within the budget."""

    weight_dtypes: dict[str, str]
    """For `ttrt.compile`, and for tt-xla's `apply_weight_dtype_overrides`."""
    error: float
    """Of the model as compiled with these dtypes."""
    max_error: float
    bytes: int
    """On each device, of the weights that matrix products read."""
    original_bytes: int
    fidelities: dict[str, float]
    """The error with these dtypes under each lower value of the compiler's `math_fidelity`."""
    tried: list[tuple[int, float]]
    """The bytes and the error of each plan that the search tried."""

    def __bool__(self) -> bool:
        return self.error <= self.max_error

    @property
    def math_fidelity(self) -> str | None:
        """The lowest that stays within the budget, if any below the model's own does."""
        within = [name for name, error in self.fidelities.items() if error <= self.max_error]
        return within[-1] if within else None

    def save(self, path: PathLike) -> None:
        """Write `weight_dtypes` as JSON."""
        write_file(path, json.dumps(self.weight_dtypes, indent=2) + "\n")

    def save_page(self, path: PathLike) -> None:
        """Write one HTML file, with the plot and each weight's dtype."""
        write_file(path, page("Precision of the weights", self._repr_html_()))

    def dots(self) -> list[Dot]:
        return [*(Dot(*each) for each in self.tried), Dot(self.bytes, self.error, "the plan")]

    def __repr__(self) -> str:
        budget = f"the budget of {self.max_error:.3g}"
        if self:
            lead = f"the error is {self.error:.3g}, within {budget}"
        elif self.bytes == self.original_bytes:
            lead = f"no plan meets {budget}: with no weight narrowed, the error is {self.error:.3g}"
        else:
            lead = f"once compiled, the plan misses {budget}: its error is {self.error:.3g}"
        counts = sorted(Counter(self.weight_dtypes.values()).items())
        lines = [
            f"weights: {amount(self.bytes)}, from {amount(self.original_bytes)}"
            + "".join(f"; {count:,} in {dtype}" for dtype, count in counts)
        ]
        if self and self.fidelities:
            errors = ", ".join(f"{name} {error:.3g}" for name, error in self.fidelities.items())
            verdict = f"can be {self.math_fidelity}" if self.math_fidelity else "cannot be lower"
            lines.append(f"math_fidelity {verdict}; the errors are: {errors}")
        return "\n".join(line for text in (lead, *lines) for line in wrapped(text))

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td style='text-align:left'>{html.escape(name)}</td><td>{dtype}</td></tr>"
            for name, dtype in self.weight_dtypes.items()
        )
        return (
            f"<pre style='white-space:pre-wrap'>{html.escape(repr(self))}</pre>"
            f"{plot(self.dots(), self.max_error)}"
            f"<details><summary>Each weight's dtype</summary><table>{rows}</table></details>"
        )
