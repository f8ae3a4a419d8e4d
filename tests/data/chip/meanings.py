"""Cases that ask what an op means where tt-mlir does not say."""

import numpy as np

from .cases import COMPILED, add, attention, drawn, reduction, softmax
from .operands import BF16, F32, SHORT, SPECIAL, Operand, draw


def _with_specials(shape):
    """Row i of ordinary values holds the i-th special value, and row 20 is all minus infinity."""
    values = draw("normal", shape, "s")
    values[np.arange(len(SPECIAL)), np.arange(len(SPECIAL)) + 3] = SPECIAL
    values[20] = -np.inf
    return values


for dtype in (BF16, F32):
    for kind in ("normal", "positive"):
        reduction("reduce", "max", dtype, (64, 768), [1], COMPILED, kind)
    for op in ("sum", "max"):
        fields = {"in": Operand(_with_specials((64, 768)), dtype), "dim_arg": [1], "keep_dim": True}
        add(f"special/{op}/{SHORT[dtype]}", op, fields, config=COMPILED)
softmax("special/softmax", _with_specials((32, 768)), BF16)

grids = np.meshgrid(np.tile(SPECIAL, 2), np.tile(SPECIAL, 2), indexing="ij")
for op in ("maximum", "eq", "gt"):
    add(f"special/{op}/f32", op, {"lhs": Operand(grids[0], F32), "rhs": Operand(grids[1], F32)})

steps = Operand((np.arange(1024).reshape(32, 32) - 512) / 4, F32)
add("quantize", "quantize", {"in": steps, "scale": 0.5, "zero_point": 3}, "int32")

shape, mask = (1, 2, 32, 32), 2 * draw("normal", (1, 1, 32, 32), "m")
tensors = {side: drawn("normal", shape, side[0], BF16) for side in ("query", "key", "value")}
masked = tensors | {"is_causal": False, "scale": 0.25}
attention("attention/mask", shape, **masked, attention_mask=Operand(mask, BF16))
mask[..., 5, :] = -np.inf
attention("attention/blind_row", shape, **masked, attention_mask=Operand(mask, BF16))
sink = Operand(np.full((1, 2, 1, 1), 6.0), BF16)
attention("attention/sink", shape, **tensors, attention_sink=sink, is_causal=True, scale=0.25)
