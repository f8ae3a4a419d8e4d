"""The loop that applies one elementwise instruction to two arrays."""

from ttrt.arithmetic.chip import matrix_unit, vector_unit
from ttrt.arithmetic.chip.lanes import WIDTH, Array, lanes, load, store, where
from ttrt.arithmetic.chip.words import BFLOAT16, ONE, SIGN, flushed, packed
from ttrt.tensor.jit import kernel

PACK, MATRIX_ADD, MATRIX_SUBTRACT, MATRIX_MULTIPLY, ADD, SUBTRACT, MULTIPLY, DIVIDE = range(8)
MAXIMUM, MINIMUM = 8, 9


@kernel()
def apply(
    instruction: int,
    xs: Array,
    ys: Array,
    out: Array,
    phases: int,
    wide: bool,
    wormhole: bool,
    packs: bool,
) -> None:
    """The arrays hold float bits, in whole vectors. With `packs`, the results are bfloat16."""
    kept = -1 if wide else BFLOAT16
    for start in range(0, len(out), WIDTH):
        x, y = load(xs, start) & kept, load(ys, start) & kept
        if instruction in (MATRIX_SUBTRACT, SUBTRACT):
            y = y ^ SIGN
        if instruction in (MATRIX_ADD, MATRIX_SUBTRACT):
            x = matrix_unit.add(x, y, wide, wormhole)
        elif instruction == MATRIX_MULTIPLY:
            x = matrix_unit.multiply(y, x, phases, wide, wormhole)
        elif instruction in (ADD, SUBTRACT):
            x = vector_unit.multiply_add(lanes(ONE), x, y, wormhole)
        elif instruction == MULTIPLY:
            x = vector_unit.multiply(x, y, wide, wormhole)
        elif instruction == DIVIDE:
            x = vector_unit.divide(x, y, wide, wormhole)
        elif instruction == MAXIMUM:
            x = where(vector_unit.rank(x) > vector_unit.rank(y), x, y)
        elif instruction == MINIMUM:
            x = where(vector_unit.rank(x) < vector_unit.rank(y), x, y)
        store(out, start, packed(x) if packs else flushed(x))
