"""How findings are put into lines for people."""

import textwrap
from collections.abc import Sequence

from ttrt.errors import abridged, printable
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op

WIDTH = 96
"""With a command's indentation, this fits 100 columns."""


def place(op: Op) -> str:
    """`op 8 (max_pool2d) at model.py:47`. A program is named unless it is `main`."""
    program = "" if op.program == "main" else f" of {abridged(op.program, 40)}"
    where = source_line(op.location) or op.location
    at = f" at {abridged(where, 60)}" if where not in ("", "loc(unknown)") else ""
    return f"op {op.index} ({abridged(op.name, 40)}){program}{at}"


def wrapped(text: str, indent: int = 0) -> list[str]:
    """Lines after the first are indented further."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent + 2),
        break_on_hyphens=False,
    )


def packed(lead: str, details: Sequence[str]) -> list[str]:
    """`lead`, and under it the details, as many to a line as fit whole."""
    lines: list[str] = []
    for detail in details:
        if lines and len(f"  {lines[-1]}; {detail}") <= WIDTH:
            lines[-1] += f"; {detail}"
        else:
            lines.append(detail)
    return wrapped(lead) + [piece for line in lines for piece in wrapped(line, 2)]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    if share >= 10:
        return f"{share:.2g} times" if share < 1e6 else "many times"
    return f"{100 * share:.0f}%" if share >= 0.1 else f"{100 * share:.2g}%"


def span(ops: Sequence[Op]) -> str:
    if len(ops) == 1:
        return place(ops[0])
    return f"{counted(len(ops), 'op')}, from {place(ops[0])} to {place(ops[-1])}"
