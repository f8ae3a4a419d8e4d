"""Elementwise ops. Their operands broadcast."""

from functools import partial

from ttrt.ir.card import elementwise
from ttrt.ir.card.elementwise import binary, unary
from ttrt.ir.card.launch import FLOATS, I32, U8, U16, U32
from ttrt.ir.program import Op
from ttrt.ir.shapes import broadcast
from ttrt.ir.specs.spec import Domain, Work, declare
from ttrt.ir.types import Shape


def _broadcast_shape(op: Op) -> Shape:
    return broadcast(*(ref.shape for ref in op.operands))


_elementwise = partial(declare, shape=_broadcast_shape)
_of_floats = partial(_elementwise, on_card=unary())

_of_floats("exp", "expm1", "erf", "erfc", "sin", "cos", "tan", "atan", "asinh")
_of_floats("sigmoid", "hardsigmoid", "gelu", "silu", "mish")
_of_floats("tanh", "cbrt", keeps_positive=True)
_of_floats("sqrt", "rsqrt", "log", "log1p", domains={"input": Domain.POSITIVE})
_of_floats("reciprocal", domains={"input": Domain.NONZERO}, keeps_positive=True)
_of_floats("asin", "acos", domains={"input": Domain.UNIT})
_of_floats("ceil", "floor", "round", "sign", discrete=True)
_of_floats("isfinite", work=Work.TESTS, discrete=True)
_elementwise("abs", "relu", "relu6", on_card=unary(I32, U32, U16, U8))
_elementwise("bitwise_not", on_card=unary(I32, U32))
_elementwise("neg", on_card=unary(I32))
_elementwise("leaky_relu", on_card=unary(U32, U16, U8))

_ARITHMETIC = binary(*FLOATS, I32, U32, U16, mixes_floats=True)
_OF_WORDS = binary(*FLOATS, I32, U32)
_elementwise("add", keeps_positive=True, on_card=_ARITHMETIC)
_elementwise("subtract", on_card=_ARITHMETIC)
_elementwise("multiply", keeps_positive=True, squares=True, on_card=elementwise.multiply)
_elementwise("atan2", on_card=binary(*FLOATS))
_elementwise("gelu_bw")
_elementwise(
    "divide", domains={"rhs": Domain.NONZERO}, keeps_positive=True, on_card=elementwise.divide
)
_elementwise("remainder", domains={"rhs": Domain.NONZERO}, discrete=True, on_card=_OF_WORDS)
_power = partial(_elementwise, domains={"lhs": Domain.POSITIVE}, exponent="rhs")
_power("pow_tensor", on_card=binary(*FLOATS))
_power("pow_scalar", on_card=elementwise.pow_scalar)
_elementwise("maximum", "minimum", work=Work.PICKS, on_card=_OF_WORDS)
_elementwise("clamp_tensor", work=Work.PICKS, on_card=elementwise.clamp_tensor)
_elementwise(
    "clamp_scalar",
    clamps=lambda op: (op["min"], op["max"]),
    keeps_positive=True,
    on_card=elementwise.clamp_scalar,
)
_elementwise("where", work=Work.PICKS, condition="first", on_card=elementwise.where)

_of_bits = partial(_elementwise, on_card=binary(I32, U32, U16))
_of_bits("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_right_shift", "logical_left_shift")
_elementwise("logical_right_shift", on_card=binary(I32, U32))
_test = partial(_elementwise, work=Work.TESTS, discrete=True)
_test("eq", "ne", "lt", "le", "gt", "ge", on_card=elementwise.compare)
_test("logical_and", "logical_or", "logical_xor", on_card=_ARITHMETIC)
_test("logical_not", on_card=unary(I32, U32, U16))

declare("quantize", domains={"scale": Domain.POSITIVE}, discrete=True)
declare("requantize", domains={"out_scale": Domain.POSITIVE}, discrete=True)
declare("dequantize")
