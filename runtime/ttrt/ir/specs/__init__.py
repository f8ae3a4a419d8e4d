"""One spec for each op, in a module for its family. Analyses ask it, and keep no lists of ops."""

import importlib
import pkgutil

from ttrt.ir.program import Op
from ttrt.ir.specs.spec import SPECS, Axes, Domain, OpSpec, Work

__all__ = ["SPECS", "Axes", "Domain", "OpSpec", "Work", "spec_of"]

_UNKNOWN = OpSpec(refusal="ttrt does not know this op")

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")


def spec_of(op: Op) -> OpSpec:
    return SPECS.get(op.name, _UNKNOWN)
