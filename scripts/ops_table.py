"""Rewrite the tables in docs/reference/ops.md from the registry."""

from collections import defaultdict
from pathlib import Path

from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.ir.specs import SPECS
from ttrt.ops.registry import KERNELS

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "ops.md"
MARK = "<!-- scripts/ops_table.py writes the page down to here. -->"
CONTROL_OPS = [name for name, spec in SPECS.items() if spec.steers]
FIRST_LATER_NUMBER = 200  # See schema/ops/later.fbs.

INTRODUCTION = """\
# Supported ops

{running} of the {tables} op tables of tt-mlir 19c86fca45ae run. Ops are named as in MLIR, and
`ttrt check` lists those of a binary that do not run. Each field of an op is honoured, refused with
an error, or only tunes the hardware. An op marked † is not among those tables, and comes from
`jax-tt-plugin`.
"""


def family(name: str) -> str:
    if name in CONTROL_OPS:
        return "control"
    package, _, module = KERNELS[name].formula.__module__.rpartition(".")
    # The rows of the elementwise tables are torch's own functions, or activations.
    is_row = package != "ttrt.ops" or module == "activations"
    return "elementwise" if is_row else module.replace("_", " ")


def is_later(name: str) -> bool:
    table, variant = catalog.op_tables()[name]
    holder = table if variant else binary_schema().tables["Operation"]
    numbers = holder.fields["type" if variant else "type_type"].type.numbers
    return numbers[variant or table.name] >= FIRST_LATER_NUMBER


def page() -> str:
    ops = catalog.op_tables()
    upstream = {table for name, (table, _) in ops.items() if not is_later(name)}
    families, reasons = defaultdict(list), defaultdict(list)
    for name in sorted([*KERNELS, *CONTROL_OPS]):
        families[family(name)].append(f"`{name}`" + "†" * is_later(name))
    for name, reason in sorted(catalog.UNSUPPORTED.items()):
        reasons[reason].append(f"`{name}`")
    running = upstream - {ops[name][0] for name in catalog.UNSUPPORTED}
    lines = [INTRODUCTION.format(running=len(running), tables=len(upstream))]
    lines += ["| Family | Ops |", "|---|---|"]
    lines += [f"| {name} | {', '.join(names)} |" for name, names in sorted(families.items())]
    lines += ["", "## Refused", "", "| Ops | Why |", "|---|---|"]
    lines += [f"| {', '.join(names)} | {why.capitalize()} |" for why, names in reasons.items()]
    return "\n".join([*lines, "", MARK]) + PAGE.read_text("utf-8").partition(MARK)[2]


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
