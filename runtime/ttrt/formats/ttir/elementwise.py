"""The rules for elementwise ops, casts and quantization."""

import math
from array import array
from collections.abc import Sequence

from ttrt.errors import Error, UnsupportedError
from ttrt.formats.mlir.syntax import ShapedType
from ttrt.formats.ttir.rules import RULES, lowers, same_as
from ttrt.formats.ttir.site import Site
from ttrt.formats.ttir.types import FLAG, Quantization, bits, element_of, quantization, tensor_type
from ttrt.ir.types import DType, TensorRef, TensorType

same_as("""
    abs acos asin asinh atan cbrt ceil cos erf erfc exp expm1 floor hardsigmoid isfinite leaky_relu
    log log1p logical_not mish neg reciprocal relu relu6 round rsqrt sigmoid sign silu sin sqrt tan
    tanh add atan2 eq ge gelu_bw gt le logical_and logical_left_shift logical_or logical_xor lt
    maximum minimum multiply ne subtract where clamp_scalar clamp_tensor
""")
same_as("div", "divide")
same_as("pow", "pow_tensor")
same_as("right_shift", "bitwise_right_shift")
for _name in ("quantize", "dequantize", "requantize"):
    same_as(f"{_name}_unrolled", _name)


def _bitwise(name: str) -> None:
    def rule(site: Site, *operands: TensorRef) -> TensorRef:
        return site.result(f"{'logical' if site.element == FLAG else 'bitwise'}_{name}", *operands)

    RULES[f"bitwise_{name}"] = rule


for _name in ("and", "or", "xor", "not"):
    _bitwise(_name)


@lowers("logical_right_shift")
def _logical_right_shift(site: Site, lhs: TensorRef, rhs: TensorRef) -> TensorRef:
    if bits(site.element) < lhs.dtype.bits:
        lhs = site.op("bitwise_and", lhs, site.scalar(2 ** bits(site.element) - 1, lhs.dtype))
    return site.result("logical_right_shift", lhs, rhs)


@lowers("remainder")
def _remainder(site: Site, lhs: TensorRef, rhs: TensorRef) -> TensorRef:
    """It has the sign of the dividend, as in StableHLO. The host and ttnn give the divisor's."""
    if site.is_hoisted or lhs.dtype.startswith("u"):
        return site.result("remainder", lhs, rhs)
    if lhs.dtype.is_float:
        magnitude = site.op("remainder", site.op("abs", lhs), site.op("abs", rhs))
        return site.result("multiply", magnitude, site.op("sign", lhs))
    return site.result("subtract", lhs, site.op("multiply", site.op("divide", lhs, rhs), rhs))


@lowers("gelu")
def _gelu(site: Site, input: TensorRef, *, approximate: str = "none") -> TensorRef:
    if approximate == "none":
        return site.result("gelu", input)
    if approximate != "tanh":
        raise UnsupportedError(f"ttrt does not know the approximation {approximate!r:.40}")
    x, slope = site.wide(input), math.sqrt(8 / math.pi)  # (1 + tanh(y)) / 2 is sigmoid(2y).
    bend = site.op("multiply", site.op("multiply", x, x), site.scalar(0.044715 * slope, x.dtype))
    gate = site.op("multiply", x, site.op("add", bend, site.scalar(slope, x.dtype)))
    return site.result("multiply", x, site.op("sigmoid", gate))


@lowers("square")
def _square(site: Site, input: TensorRef) -> TensorRef:
    return site.result("multiply", input, input)


@lowers("exp2")
def _exp2(site: Site, input: TensorRef) -> TensorRef:
    return site.result("pow_tensor", site.scalar(2, input.dtype), input)


@lowers("trunc")
def _trunc(site: Site, input: TensorRef) -> TensorRef:
    return site.op("multiply", site.op("floor", site.op("abs", input)), site.op("sign", input))


@lowers("frac")
def _frac(site: Site, input: TensorRef) -> TensorRef:
    return site.result("subtract", input, _trunc(site, input))


@lowers("signbit")
def _signbit(site: Site, input: TensorRef) -> TensorRef:
    if input.dtype.is_float:
        input = site.op("bitcast_convert", site.wide(input), dtype=DType.INT32)
    return site.result("lt", input, site.scalar(0, input.dtype))


@lowers("softsign")
def _softsign(site: Site, input: TensorRef) -> TensorRef:
    x = site.wide(input)
    return site.result("divide", x, site.op("add", site.op("abs", x), site.scalar(1, x.dtype)))


@lowers("selu")
def _selu(
    site: Site, input: TensorRef, *, scale: float = 1.05070098, alpha: float = 1.67326355
) -> TensorRef:
    x = site.wide(input)
    tail = site.op("expm1", site.op("minimum", x, site.scalar(0, x.dtype)))
    elu = site.op("add", site.op("relu", x), site.op("multiply", tail, site.scalar(alpha, x.dtype)))
    return site.result("multiply", elu, site.scalar(scale, x.dtype))


@lowers("typecast")
def _typecast(site: Site, input: TensorRef, *, conservative_folding: bool = False) -> TensorRef:
    """For the host, the compiler makes it a `tosa.cast`, which rounds to the nearest integer."""
    if site.element == FLAG:
        return site.result("ne", input, site.scalar(0, input.dtype))
    if site.is_hoisted and input.dtype.is_float and not site.dtype.is_float:
        input = site.op("round", input)
    return wrapped(site, site.result("typecast", input), site.element)


@lowers("bitcast_convert")
def _bitcast(site: Site, input: TensorRef) -> TensorRef:
    for type in (*site.operand_types, *site.result_types):
        if bits(element := element_of(type)) != tensor_type(type).dtype.bits:
            raise UnsupportedError(f"ttrt does not keep the bits of {element}")
    return site.result("bitcast_convert", input)


def wrapped(site: Site, value: TensorRef, element: str) -> TensorRef:
    """Bring what was computed in a wider dtype back to the values that `element` has."""
    if element == FLAG:
        return site.op("ne", value, site.scalar(0, value.dtype))
    if value.dtype is not DType.INT32 or bits(element) >= 32:
        return value
    spare = site.scalar(32 - bits(element), value.dtype)
    return site.op("bitwise_right_shift", site.op("logical_left_shift", value, spare), spare)


def _steps(site: Site, scheme: Quantization) -> Sequence[TensorRef]:
    return [
        site.constant(array(code, values).tobytes(), dtype, TensorType((len(values),), dtype))
        for code, values, dtype in (
            ("f", scheme.scales, DType.FLOAT32),
            ("i", scheme.zeros, DType.INT32),
        )
    ]


def dequantized(site: Site, value: TensorRef, type: ShapedType) -> TensorRef:
    if not (scheme := quantization(type)):
        return value
    return site.op(
        "dequantize", value, *_steps(site, scheme), axis=scheme.axis, dtype=DType.FLOAT32
    )


def quantized(site: Site, value: TensorRef, type: ShapedType) -> TensorRef:
    if not (scheme := quantization(type)):
        return value
    dtype, width = tensor_type(type).dtype, bits(element_of(type))
    value = site.op("quantize", value, *_steps(site, scheme), axis=scheme.axis, dtype=dtype)
    if scheme.range or width < dtype.bits:
        low, high = scheme.range or (-(2 ** (width - 1)), 2 ** (width - 1) - 1)
        return site.op("clamp_scalar", value, min=low, max=high)
    return value


@lowers("quantize", "dequantize", "requantize")
def _change_of_scale(site: Site, input: TensorRef) -> TensorRef:
    """Any op on quantized types is computed on the values that they stand for."""
    if not input.dtype.is_float:
        raise Error("its types do not say how it is quantized")
    return input
