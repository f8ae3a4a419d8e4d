"""One spec for each op, in a module for its family. Analyses ask it, and keep no lists of ops."""

import importlib
import pkgutil

from ttrt.ir.program import Op
from ttrt.ir.specs.spec import SPECS, Axes, Domain, OpSpec, Work

__all__ = ["SPECS", "Axes", "Domain", "OpSpec", "Work", "keeps_values", "spec_of"]

_UNKNOWN = OpSpec(refusal="ttrt does not know this op")

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")


def spec_of(op: Op) -> OpSpec:
    return SPECS.get(op.name, _UNKNOWN)


def keeps_values(op: Op) -> bool:
    """Whether the result is the very same value as the operand."""
    if not spec_of(op).copies or len(op.operands) != 1 or len(op.results) != 1:
        return False
    (source,), (target,) = op.operands, op.results
    return source.dtype is target.dtype and source.shape == target.shape
