"""The registry against the schema: no op and no field may be passed over in silence."""

import ast
import inspect
import runpy

import pytest

from support import ROOT
from ttrt.formats.binaries.lifting import own_fields
from ttrt.formats.ttnn import catalog
from ttrt.ir.fields import ACTIVATION_FIELDS, RESULT_TYPE_FIELDS, TUNING_FIELDS
from ttrt.ir.specs import SPECS
from ttrt.ops.registry import CONTEXT_PARAMETERS, KERNELS

CONTROL_OPS = [name for name, spec in SPECS.items() if spec.steers]
TABLES = {name: table for name, (table, _) in catalog.op_tables().items()}
# The executor acts on these. The rest of a control op's fields must be among the catalog's.
CONTROL_FIELDS = {
    "call": {"program_id", "inputs"},
    "capture_or_execute_trace": {
        *("capture_program_id", "execute_program_id", "allocate_slots_program_id", "inputs")
    },
    "case": {"index", "inputs", "branch_program_ids"},
    "while_loop": {
        *("inputs", "body_program_id", "condition_program_id", "initial", "limit", "step"),
        *("state_count", "output_indices"),
    },
    "cpu": {"ins", "func_name", "dylib_id"},
    "deallocate": {"input", "force"},  # No buffer is shared, so there is nothing to force.
    "end_trace_capture": {"trace_id"},
    "execute_trace": {"trace_id"},
    "get_device": {"mesh"},
    "load_cached": {"inputs", "program_idx", "callee_name", "program_hash"},  # Two name the callee.
}


def honoured(name):
    """The fields that a formula uses as parameters, reads as `op[field]`, or writes."""
    if name in CONTROL_OPS:
        return CONTROL_FIELDS.get(name, set())
    kernel = KERNELS[name]
    if not kernel.formula.__module__.startswith("ttrt"):
        return set(kernel.parameters)  # One of torch's own functions.
    used = set(SPECS[name].writes)
    for node in ast.walk(ast.parse(inspect.getsource(kernel.formula))):
        match node:
            case ast.Name(id=parameter) if parameter in kernel.parameters:
                used.add(parameter)
            case ast.Subscript(value=ast.Name(id="op"), slice=ast.Constant(value=field)):
                used.add(field)
    return used


def fields_of_siblings(name):
    """The fields of union members that are not this op's, but another's with the same table."""
    table = TABLES[name]
    siblings = [honoured(other) for other in KERNELS if TABLES[other] is table]
    members = [
        own_fields(member).keys()
        for union in catalog.SPREAD_FIELDS & table.fields.keys()
        for member in table.fields[union].type.members.values()
    ]
    return {
        field
        for member in members
        if not member & honoured(name) and any(member <= fields for fields in siblings)
        for field in member
    }


def test_each_op_is_a_formula_a_control_op_or_refused():
    assert sorted([*KERNELS, *CONTROL_OPS, *catalog.UNSUPPORTED]) == sorted(TABLES) == sorted(SPECS)


@pytest.mark.parametrize("name", sorted([*KERNELS, *CONTROL_OPS]))
def test_each_field_is_honoured_or_only_tunes_hardware(name):
    tuning = {*TUNING_FIELDS, *SPECS[name].tuning}
    around_any_formula = {*RESULT_TYPE_FIELDS, *ACTIVATION_FIELDS}
    accounted = honoured(name) | tuning | around_any_formula | fields_of_siblings(name)
    assert own_fields(TABLES[name]).keys() - accounted == set()


def test_formulas_and_their_traits_name_only_fields_that_exist():
    fields = {}  # Ops that share a formula may each have only some of its fields.
    for name, kernel in KERNELS.items():
        fields.setdefault(kernel.formula, set()).update(own_fields(TABLES[name]))
    for name, kernel in KERNELS.items():
        spec = SPECS[name]
        named = {*kernel.parameters, *spec.tuning, *spec.writes, *spec.indexes, *spec.domains}
        assert named - CONTEXT_PARAMETERS - fields[kernel.formula] == set(), name


def test_the_page_of_ops_is_current():
    page = runpy.run_path(str(ROOT / "scripts" / "ops_table.py"))["page"]()
    assert (ROOT / "docs" / "reference" / "ops.md").read_text("utf-8") == page, (
        "run scripts/ops_table.py"
    )
    assert "122 of the 131 op tables" in page
