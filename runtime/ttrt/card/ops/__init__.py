"""What ttnn does with each op on a card, in a module for its family.

A function here follows ttnn's host code, and reports to a `Launch`: the conditions that ttnn sets,
and the memory that it takes. Where ttnn chooses how to spread an op over the cores, one function
makes that choice, and the arithmetic in `tensix/` asks the same one.
"""

import importlib
import pkgutil

from ttrt.card.chip import Chip
from ttrt.card.launch import LAUNCHERS, RESHAPE, Launch
from ttrt.card.storage import check_shards, is_sharded
from ttrt.card.terms import TILED
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import MeshShape

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")


def launch_of(op: Op, chip: Chip, mesh_shape: MeshShape) -> Launch:
    card, spec = Launch(op, chip, mesh_shape), spec_of(op)
    inherited = {(ref.shape, ref.type.memory) for ref in op.operands}
    for ref in op.operands + op.results:
        # A row-major result can take over an operand's shards as they are, padding and all.
        is_taken_over = ref.type.layout is not TILED and (ref.shape, ref.type.memory) in inherited
        if is_sharded(ref.type) and not (is_taken_over and ref in op.results):
            check_shards(card, ref.type)
    has_valid_shards = not card.breaches
    if not spec.takes_host:
        on_device = all(ref.type.on_device for ref in op.operands)
        card.require(on_device, "the operands must be on the device", "Move them with to_device.")
    if op.name in LAUNCHERS and has_valid_shards:
        try:
            LAUNCHERS[op.name](card)
        except (ArithmeticError, LookupError, ValueError, TypeError, Error):
            # The verifier lets through ranks that no rule, and no kernel, is written for.
            rule = "its operands and attributes must be of the ranks that the kernel takes"
            card.require(card.is_refused, rule, RESHAPE)
    return card
