"""Tell the compiler's last stage from the earlier ones, which it dumps beside it."""

import re

from ttrt.formats.mlir.scanner import COMMENT, STRING

TTNN = "TTNN"
_STAGES = {
    **dict.fromkeys(("stablehlo", "mhlo", "vhlo", "chlo", "sdy"), "StableHLO"),
    **dict.fromkeys(("ttmetal", "d2m", "ttkernel"), "TTMetal"),
    **dict.fromkeys(("emitc", "emitpy"), "EmitC or EmitPy"),
    "ttir": "TTIR",
    "ttnn": TTNN,
}
# An op, as it starts after its results, but not a quoted name in a location or an attribute.
_OP = re.compile(rf'{COMMENT}|"(\w++)\.\w++"\((?=\s*+[%)])|{STRING}|"[^\n]*+|=\s(\w++)\.\w')
_OPENING = re.compile(r"^[ \t]*+(?:#[\w$-]++\s*+=|\"?(?:builtin\.)?module\b|\"?func\.func\b)", re.M)


def looks_like_mlir(text: str) -> bool:
    """A damaged binary may hold a module, but has zeros around it."""
    return "\0" not in text and _OPENING.search(text) is not None


def stage_of(text: str) -> str | None:
    """The stage that the ops of `text` are of, or None if it has none of the compiler's."""
    first = None
    for found in _OP.finditer(text):
        stage = _STAGES.get(found[1] or found[2])
        if stage == TTNN:
            return stage
        first = first or stage
    return first
