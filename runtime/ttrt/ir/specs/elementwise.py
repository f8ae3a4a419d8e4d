"""Elementwise ops. Their operands broadcast."""

from functools import partial

from ttrt.ir.program import Op
from ttrt.ir.shapes import broadcast
from ttrt.ir.specs.spec import Domain, Work, declare
from ttrt.ir.types import Shape


def _broadcast_shape(op: Op) -> Shape:
    return broadcast(*(ref.shape for ref in op.operands))


_elementwise = partial(declare, shape=_broadcast_shape, elementwise=True)

_elementwise("abs", "neg", "relu", "relu6", exact=True)
_elementwise("leaky_relu", "exp", "expm1", "erf")
_elementwise("gelu", "erfc", cancels=True)
_elementwise("sin", "cos", "tan", "atan", "asinh", "sigmoid", "hardsigmoid", "silu", "mish")
_elementwise("tanh", "cbrt", keeps_positive=True)
_elementwise("sqrt", "rsqrt", "log", "log1p", domains={"input": Domain.POSITIVE})
_elementwise("reciprocal", domains={"input": Domain.NONZERO}, keeps_positive=True)
_elementwise("asin", "acos", domains={"input": Domain.UNIT})
_elementwise("ceil", "floor", "round", "sign", discrete=True)

_elementwise("add", keeps_positive=True)
_elementwise("subtract", "atan2", "gelu_bw")
_elementwise("multiply", keeps_positive=True, squares=True)
_elementwise("divide", domains={"rhs": Domain.NONZERO}, keeps_positive=True)
_elementwise("remainder", domains={"rhs": Domain.NONZERO}, discrete=True)
_elementwise("pow_tensor", "pow_scalar", domains={"lhs": Domain.POSITIVE}, exponent="rhs")
_elementwise("maximum", "minimum", "clamp_tensor", work=Work.PICKS)
_elementwise(
    "clamp_scalar", clamps=lambda op: (op["min"], op["max"]), keeps_positive=True, exact=True
)
_elementwise("where", work=Work.PICKS, condition="first")

_elementwise("bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor")
_elementwise("bitwise_right_shift", "logical_left_shift", "logical_right_shift")
_test = partial(_elementwise, work=Work.TESTS, discrete=True)
_test("eq", "ne", "lt", "le", "gt", "ge", "isfinite")
_test("logical_and", "logical_or", "logical_xor", "logical_not")

declare("quantize", domains={"scale": Domain.POSITIVE}, discrete=True)
declare("requantize", domains={"out_scale": Domain.POSITIVE}, discrete=True)
declare("dequantize")
