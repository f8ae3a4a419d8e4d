"""Elementwise kernels. They take no config: Dst is wide if any tensor is float32."""

from ttrt.arithmetic.base import Formula, Match
from ttrt.arithmetic.chip import functions, loops
from ttrt.arithmetic.chip.kernel import Kernel
from ttrt.ir.fields import ACTIVATION_FIELDS
from ttrt.ir.types import DType
from ttrt.tensor.shards import Shard

# The instruction of the matrix unit, then of the vector unit.
_INSTRUCTIONS = {
    "add": (loops.MATRIX_ADD, loops.ADD),
    "subtract": (loops.MATRIX_SUBTRACT, loops.SUBTRACT),
    "multiply": (loops.MATRIX_MULTIPLY, loops.MULTIPLY),
    "divide": (loops.MATRIX_MULTIPLY, loops.DIVIDE),
    "maximum": (loops.MAXIMUM, loops.MAXIMUM),
    "minimum": (loops.MINIMUM, loops.MINIMUM),
}


class OneOperand(Kernel):
    is_configurable = False

    def closeness(self) -> Match:
        return Match.EXACT if self.is_looked_up(self.op.name) else Match.APPROXIMATE


class TwoOperands(Kernel):
    is_configurable = False

    def closeness(self) -> Match:
        is_fused = any(self.op.fields.get(name) for name in ACTIVATION_FIELDS)
        return Match.APPROXIMATE if is_fused else Match.EXACT

    def function(self, name: str, formula: Formula) -> Formula:
        if name not in _INSTRUCTIONS:
            return super().function(name, formula)
        dtypes = {ref.dtype for ref in self.op.operands}
        if name in ("add", "subtract"):
            on_vector_unit = dtypes == {DType.FLOAT32}
        else:
            on_vector_unit = not any(dtype.is_block_float for dtype in dtypes)
        instruction = _INSTRUCTIONS[name][on_vector_unit]
        inverts = name == "divide" and not on_vector_unit

        def compute(lhs: Shard, rhs: Shard, **_: object) -> Shard:
            if inverts:
                rhs = self.core.pack(functions.reciprocal(self.core, rhs), self.op["rhs"].dtype)
            return self.core.apply(instruction, lhs, rhs, self.dtype)

        return compute
