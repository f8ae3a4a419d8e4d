"""How each TTIR op that the compiler can hoist is made of TTNN ops, but for those with windows."""

import math
from collections.abc import Sequence
from typing import Any

from ttrt.errors import Error, UnsupportedError
from ttrt.executor.host.constants import dense_pattern
from ttrt.executor.host.ttir.site import RULES, Rule, Site, lowers
from ttrt.formats.mlir.syntax import Dense
from ttrt.formats.ttnn.tensor_records import WIRE_NAMES
from ttrt.ir.types import TensorRef


def _same_as(name: str, *known: str, **defaults: Any) -> Rule:
    """The TTNN op `name`, which has the same operands and attributes."""

    def rule(site: Site, *operands: TensorRef, **attributes: Any) -> Sequence[TensorRef]:
        if unknown := attributes.keys() - {*known, *defaults}:
            raise UnsupportedError(f"ttrt does not know its attribute {min(unknown)!r:.60}")
        return site.add(name, *operands, **defaults | attributes)

    return rule


_WITHOUT_ATTRIBUTES = """
    abs acos asin asinh atan bitwise_not cbrt ceil cos erf erfc exp expm1 floor gelu hardsigmoid
    isfinite log log1p logical_not mish neg reciprocal relu relu6 rsqrt sigmoid sign silu sin sqrt
    tan tanh add atan2 bitwise_and bitwise_or bitwise_xor eq ge gt le logical_and
    logical_left_shift logical_or logical_right_shift logical_xor lt maximum minimum multiply ne
    remainder subtract where clamp_tensor embedding concatenate_heads global_avg_pool2d
"""
RULES |= {name: _same_as(name) for name in _WITHOUT_ATTRIBUTES.split()}
RULES |= {name: _same_as(name, "dim_arg", "keep_dim") for name in ("sum", "mean", "max", "min")}
RULES |= {
    "clamp_scalar": _same_as("clamp_scalar", "min", "max"),
    "concat": _same_as("concat", "dim"),
    "cumsum": _same_as("cumsum", "dim"),
    "div": _same_as("divide"),
    "gelu_bw": _same_as("gelu_bw", approximate="none"),
    "leaky_relu": _same_as("leaky_relu", "parameter"),
    "linear": _same_as("linear", "transpose_a", "transpose_b"),
    "matmul": _same_as("matmul", "transpose_a", "transpose_b"),
    "pad": _same_as("pad", "padding", "value"),
    "permute": _same_as("permute", "permutation"),
    "pow": _same_as("pow_tensor"),
    "repeat_interleave": _same_as("repeat_interleave", "repeats", "dim"),
    "slice_static": _same_as("slice_static", "begins", "ends", "step"),
    "split_query_key_value_and_split_heads": _same_as(
        "split_query_key_value_and_split_heads", "num_heads", "num_kv_heads", "transpose_key"
    ),
    "transpose": _same_as("transpose", "dim0", "dim1"),
}


@lowers("reshape", "squeeze", "unsqueeze")
def _reshape(site: Site, input: TensorRef, *, shape: object = None, dim: int = 0) -> TensorRef:
    return site.reshape(input, site.shape)


@lowers("broadcast")
def _broadcast(site: Site, input: TensorRef, *, broadcast_dimensions: object) -> TensorRef:
    return site.broadcast(input)


@lowers("repeat")
def _repeat(site: Site, input: TensorRef, *, repeat_dimensions: list[int]) -> TensorRef:
    return site.op("repeat", input, repeat_dims=repeat_dimensions)


@lowers("typecast")
def _typecast(site: Site, input: TensorRef, *, conservative_folding: bool = False) -> TensorRef:
    """The compiler makes this a `tosa.cast`, which rounds a float to the nearest integer."""
    if input.dtype.is_float and not site.types[0].dtype.is_float:
        input = site.op("round", input, dtype=input.dtype)
    return site.op("typecast", input)


@lowers("softmax")
def _softmax(
    site: Site, input: TensorRef, *, dimension: int, numericStable: bool = False
) -> TensorRef:
    return site.op("softmax", input, dimension=dimension)


@lowers("layer_norm")
def _layer_norm(
    site: Site,
    input: TensorRef,
    *affine: TensorRef,
    normalized_shape: list[int],
    operandSegmentSizes: list[int],
    epsilon: float = 1e-5,
) -> TensorRef:
    width, given = math.prod(normalized_shape), iter(affine)
    if sum(operandSegmentSizes) != 1 + len(affine):
        raise Error("its operands do not match operandSegmentSizes")
    weight, bias = [
        site.reshape(next(given), [width]) if n else None for n in operandSegmentSizes[1:]
    ]
    rows = site.reshape(input, [input.type.volume // width, width])
    normalized = site.op(
        "layer_norm", rows, weight=weight, bias=bias, epsilon=epsilon, out=rows.shape
    )
    return site.reshape(normalized, site.shape)


@lowers("full")
def _full(site: Site, *, fill_value: float, shape: object = None) -> TensorRef:
    return site.full(fill_value)


@lowers("zeros", "empty")
def _zeros(site: Site, *, shape: object = None, dtype: object = None) -> TensorRef:
    return site.full(0)


@lowers("ones")
def _ones(site: Site, *, shape: object = None, dtype: object = None) -> TensorRef:
    return site.full(1)


@lowers("constant")
def _constant(site: Site, *, value: Dense) -> TensorRef:
    (pattern, repeats), type = dense_pattern(value), site.types[0]
    if len(pattern) * repeats != type.physical_bytes:
        raise Error("its value does not have the size of its type")
    shape = type.shape if repeats == 1 else (1,) * len(type.shape)
    stored = site.op("constant", input=pattern, input_dtype=WIRE_NAMES[type.dtype], out=shape)
    return stored if repeats == 1 else site.broadcast(stored)


@lowers("arange")
def _arange(site: Site, *, start: int, end: int, step: int, arange_dimension: int) -> TensorRef:
    shape = [1] * len(site.shape)
    shape[arange_dimension] = length = site.shape[arange_dimension]
    values = site.op("arange", start=start, end=end, step=step, out=[length])
    return site.broadcast(site.reshape(values, shape))


def _gathered(site: Site, input: TensorRef, dims: list[int] | None) -> TensorRef:
    """A matrix, each of whose rows has what a reduction over `dims` combines."""
    axes = range(len(input.shape))
    reduced = axes if dims is None else sorted(axes[dim] for dim in dims)
    kept = [axis for axis in axes if axis not in reduced]
    return _grouped(site, input, kept, reduced)


def _grouped(site: Site, input: TensorRef, *groups: Sequence[int]) -> TensorRef:
    """`input` with one axis for each group of its axes."""
    permuted = site.permute(input, [axis for group in groups for axis in group])
    return site.reshape(permuted, [math.prod(input.shape[a] for a in group) for group in groups])


@lowers("prod")
def _product(
    site: Site, input: TensorRef, *, keep_dim: bool, dim_arg: list[int] | None = None
) -> TensorRef:
    rows = _gathered(site, input, dim_arg)
    return site.reshape(site.op("prod", rows, dim_arg=1, out=rows.shape[:1]), site.shape)


@lowers("argmax")
def _argmax(
    site: Site, input: TensorRef, *, keep_dim: bool, dim_arg: list[int] | None = None
) -> TensorRef:
    rows = _gathered(site, input, dim_arg)
    return site.reshape(site.op("argmax", rows, dim=1, out=rows.shape[:1]), site.shape)


def _logical_reduction(extreme: str) -> Rule:
    def rule(site: Site, input: TensorRef, **attributes: Any) -> TensorRef | Sequence[TensorRef]:
        truth = site.op("logical_or", input, input, out=input.shape)
        return RULES[extreme](site, truth, **attributes)

    return rule


RULES |= {"reduce_and": _logical_reduction("min"), "reduce_or": _logical_reduction("max")}


@lowers("dot_general")
def _dot_general(
    site: Site,
    lhs: TensorRef,
    rhs: TensorRef,
    *,
    batch_dims_lhs: list[int],
    contract_dims_lhs: list[int],
    batch_dims_rhs: list[int],
    contract_dims_rhs: list[int],
) -> TensorRef:
    rows = [a for a in range(len(lhs.shape)) if a not in batch_dims_lhs + contract_dims_lhs]
    columns = [a for a in range(len(rhs.shape)) if a not in batch_dims_rhs + contract_dims_rhs]
    a = _grouped(site, lhs, batch_dims_lhs, rows, contract_dims_lhs)
    b = _grouped(site, rhs, batch_dims_rhs, contract_dims_rhs, columns)
    return site.reshape(site.op("matmul", a, b, out=[*a.shape[:2], b.shape[2]]), site.shape)
