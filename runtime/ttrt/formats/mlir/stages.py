"""The compiler's stages, and which of them some text is of."""

import re

from ttrt.formats.mlir.scanner import COMMENT, STRING

VHLO, STABLEHLO, TTIR, TTNN = STAGES = ("VHLO", "StableHLO", "TTIR", "TTNN")
"""Those that ttrt runs, in the compiler's order."""

# A module keeps ops of earlier stages, as in its host functions. So the first that is found counts.
_DIALECTS = {
    TTNN: {"ttnn"},
    "EmitC or EmitPy": {"emitc", "emitpy"},
    "TTMetal": {"ttmetal", "d2m", "ttkernel"},
    TTIR: {"ttir"},
    VHLO: {"vhlo"},
    STABLEHLO: {"stablehlo", "mhlo", "chlo", "sdy"},
}
# What tells the stage of a module whose functions only return their arguments.
_MARKS = {
    "#ttnn.ttnn_layout": TTNN,
    "vhlo.func": VHLO,
    "ttcore.device_module": TTIR,
    "mhlo.": STABLEHLO,
    "sdy.": STABLEHLO,
}
# An op, as it starts after its results, but not a quoted name in a location or an attribute.
_OP = re.compile(rf'{COMMENT}|"(\w++)\.\w++" ?\((?=\s*+[%)])|{STRING}|"[^\n]*+|=\s(\w++)\.\w')


def stage_of(text: str) -> str | None:
    """The stage that the ops of `text` are of, or None if it has none of the compiler's."""
    used = {generic or custom for generic, custom in set(_OP.findall(text))}
    by_ops = (stage for stage, dialects in _DIALECTS.items() if dialects & used)
    by_marks = (stage for mark, stage in _MARKS.items() if mark in text)
    return next(by_ops, None) or next(by_marks, None)
