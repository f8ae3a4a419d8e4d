"""Elementwise kernels. They take no config: Dst is wide if any tensor is float32."""

from dataclasses import replace

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Closeness, Formula
from ttrt.card.tensix import loops
from ttrt.card.tensix.core import flushed
from ttrt.card.tensix.kernel import Kernel
from ttrt.ir.fields import ACTIVATION_FIELDS
from ttrt.ir.program import Op
from ttrt.ir.types import DType
from ttrt.tensor.casts import rounded
from ttrt.tensor.shards import Shard

_RUN = 16  # Values of a block float that share an exponent.
# The instruction of the matrix unit, then of the vector unit.
_INSTRUCTIONS = {
    "add": (loops.MATRIX_ADD, loops.ADD),
    "subtract": (loops.MATRIX_SUBTRACT, loops.SUBTRACT),
    "multiply": (loops.MATRIX_MULTIPLY, loops.MULTIPLY),
    "divide": (loops.DIVIDE, loops.DIVIDE),
    "maximum": (loops.MAXIMUM, loops.MAXIMUM),
    "minimum": (loops.MINIMUM, loops.MINIMUM),
}


class _Elementwise(Kernel):
    is_configurable = False

    @staticmethod
    def takes(op: Op) -> bool:
        """Integers that give a float, as in a true division, are converted first."""
        return op.results[0].dtype.is_float

    @property
    def reads_padding(self) -> bool:
        """Whether results for a tile's padding share an exponent with real ones."""
        return self.dtype.is_block_float and (1, *self.op.results[0].shape)[-1] % _RUN > 0

    def function(self, name: str, formula: Formula) -> Formula:
        compute = self._function(name, formula)
        if not (self.reads_padding and name == self.op.name):
            return compute
        width = (1, *self.op.results[0].shape)[-1]

        def with_padding(*operands: Shard, **fields: object) -> Shard:
            """The padding is taken to be zeros, as it is when a tensor comes from the host."""
            padded = (
                functional.pad(x, (0, -width % _RUN)) if x.shape[-1:] == (width,) else x
                for x in operands
            )
            results = self.core.pack(compute(*padded, **fields), self.dtype)
            return results[..., :width] if results.dim() else results

        return with_padding

    def _function(self, name: str, formula: Formula) -> Formula:
        return super().function(name, formula)


class FunctionKernel(_Elementwise):
    """A table, or an algorithm of the vector unit."""

    def closeness(self) -> Closeness:
        is_exact = self.is_looked_up(self.op.name) and not self.reads_padding
        return Closeness.EXACT if is_exact else Closeness.APPROXIMATE


class TwoOperands(_Elementwise):
    def closeness(self) -> Closeness:
        is_fused = any(self.op.fields.get(name) for name in ACTIVATION_FIELDS)
        is_exact = Kernel.takes(self.op) and not (is_fused or self.reads_padding)
        return Closeness.EXACT if is_exact else Closeness.APPROXIMATE

    def _function(self, name: str, formula: Formula) -> Formula:
        if name not in _INSTRUCTIONS:
            return super()._function(name, formula)
        dtypes = {ref.dtype for ref in self.op.operands}
        if name in ("add", "subtract"):
            on_vector_unit = dtypes == {DType.FLOAT32}
        else:
            on_vector_unit = not any(dtype.is_block_float for dtype in dtypes)
        instruction = _INSTRUCTIONS[name][on_vector_unit]
        if not all(dtype.is_float for dtype in dtypes):
            core = replace(self.core, wide=True)
            return lambda lhs, rhs, **_: core.apply(instruction, lhs.float(), rhs.float())
        return lambda lhs, rhs, **_: self.core.apply(instruction, lhs, rhs, self.dtype)


class Selection(Kernel):
    """Comparisons, and the largest or smallest value. Denormals count as zero."""

    is_configurable = False

    def closeness(self) -> Closeness:
        return Closeness.EXACT

    def function(self, name: str, formula: Formula) -> Formula:
        if name != self.op.name:
            return super().function(name, formula)
        if len(self.op.operands) == 1:
            return lambda input, **fields: self.core.flush(formula(input, **fields))
        return lambda lhs, rhs: formula(flushed(lhs), flushed(rhs)).to(lhs.dtype)


class Where(_Elementwise):
    """It tests and moves bits. So -0 is true, and only the packer changes a value."""

    def closeness(self) -> Closeness:
        return Closeness.APPROXIMATE if self.reads_padding else Closeness.EXACT

    def _function(self, name: str, formula: Formula) -> Formula:
        def where(condition: Shard, *choices: Shard) -> Shard:
            values: Shard = formula(condition.bool() | condition.signbit(), *choices)
            return self.core.flush(values) if self.dtype is DType.BFLOAT16 else values

        return where


class _Conversion(Kernel):
    is_configurable = False

    @staticmethod
    def takes(op: Op) -> bool:
        return True


class Typecast(_Conversion):
    """Every arithmetic rounds a cast as the chip does. This adds what becomes of extreme values."""

    def closeness(self) -> Closeness:
        return Closeness.EXACT

    def function(self, name: str, formula: Formula) -> Formula:
        source, core = self.op.operands[0], self.core

        def cast(input: Shard, **fields: object) -> Shard:
            if source.dtype is DType.BFLOAT16 and self.dtype is DType.FLOAT32:
                return core.flush(input).float()
            if source.dtype is DType.FLOAT32 and self.dtype is DType.BFLOAT16:
                return core.apply(loops.TO_BFLOAT16, input, input, self.dtype)
            if source.dtype is DType.UINT32 and self.dtype.is_float:  # The last carry is lost.
                input = input.masked_fill(input.float() == 2**32, 2**31)
            converted: Shard = formula(input, **fields)
            return converted

        return cast if source.type.on_device else formula

    def round(self, values: Shard, dtype: DType) -> Shard:
        return rounded(values, dtype)


class Quantize(_Conversion):
    def quantize(self, steps: Shard, zero_point: Shard | float, dtype: torch.dtype) -> Shard:
        """Ties go away from zero once the zero point is added. Even an int32 gets 8 bits."""
        shifted = (steps + zero_point).float().double()
        nearest = (shifted.abs() + 0.5).floor().copysign(shifted)
        return nearest.clamp(*((-127, 127) if dtype.is_signed else (0, torch.iinfo(dtype).max)))
