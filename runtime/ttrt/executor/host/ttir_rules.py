"""How each TTIR op that the compiler can hoist is made of TTNN ops.

A rule takes the op's operands in order and its attributes by name, so an attribute that it does not
know is an error.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ttrt.builder import Builder
from ttrt.errors import Error, UnsupportedError
from ttrt.executor.host.constants import dense_pattern
from ttrt.formats.mlir.syntax import Attribute, Dense
from ttrt.formats.ttnn.tensor_records import WIRE_NAMES
from ttrt.ir.types import DType, TensorRef, TensorType


@dataclass
class Site:
    """One TTIR op, with the declared types of its results."""

    builder: Builder
    types: list[TensorType]
    location: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.types[0].shape

    def op(
        self,
        name: str,
        *operands: TensorRef | None,
        out: Iterable[int] | None = None,
        dtype: DType | None = None,
        **fields: Any,
    ) -> TensorRef:
        """Add a TTNN op. Its result has the declared type, unless `out` or `dtype` differ."""
        type = TensorType(self.shape if out is None else tuple(out), dtype or self.types[0].dtype)
        return self.builder.op(name, *operands, out=type, location=self.location, **fields)

    def add(self, name: str, *operands: TensorRef | None, **fields: Any) -> Sequence[TensorRef]:
        """Add a TTNN op that gives all the declared results."""
        return self.builder.add(name, *operands, out=self.types, location=self.location, **fields)

    def reshape(self, input: TensorRef, shape: Iterable[int]) -> TensorRef:
        sizes = list(shape)
        return self.op("reshape", input, shape=sizes, out=sizes, dtype=input.dtype)

    def permute(self, input: TensorRef, order: Sequence[int]) -> TensorRef:
        sizes = [input.shape[dim] for dim in order]
        return self.op("permute", input, permutation=list(order), out=sizes, dtype=input.dtype)

    def broadcast(self, input: TensorRef) -> TensorRef:
        sizes = (1,) * (len(self.shape) - len(input.shape)) + input.shape
        times = [whole if size == 1 else 1 for size, whole in zip(sizes, self.shape, strict=True)]
        return self.op("repeat", self.reshape(input, sizes), repeat_dims=times)


Rule = Callable[..., TensorRef | Sequence[TensorRef]]
RULES: dict[str, Rule] = {}


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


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


@_rule("reshape", "squeeze", "unsqueeze")
def _reshape(site: Site, input: TensorRef, *, shape: object = None, dim: int = 0) -> TensorRef:
    return site.reshape(input, site.shape)


@_rule("broadcast")
def _broadcast(site: Site, input: TensorRef, *, broadcast_dimensions: object) -> TensorRef:
    return site.broadcast(input)


@_rule("repeat")
def _repeat(site: Site, input: TensorRef, *, repeat_dimensions: list[int]) -> TensorRef:
    return site.op("repeat", input, repeat_dims=repeat_dimensions)


@_rule("typecast")
def _typecast(site: Site, input: TensorRef, *, conservative_folding: bool = False) -> TensorRef:
    """The compiler makes this a `tosa.cast`, which rounds a float to the nearest integer."""
    if input.dtype.is_float and not site.types[0].dtype.is_float:
        input = site.op("round", input, dtype=input.dtype)
    return site.op("typecast", input)


@_rule("softmax")
def _softmax(
    site: Site, input: TensorRef, *, dimension: int, numericStable: bool = False
) -> TensorRef:
    return site.op("softmax", input, dimension=dimension)


@_rule("layer_norm")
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


@_rule("full")
def _full(site: Site, *, fill_value: float, shape: object = None) -> TensorRef:
    return site.op("full", shape=list(site.shape), fill_value=fill_value)


@_rule("zeros", "empty")
def _zeros(site: Site, *, shape: object = None, dtype: object = None) -> TensorRef:
    return _full(site, fill_value=0)


@_rule("ones")
def _ones(site: Site, *, shape: object = None, dtype: object = None) -> TensorRef:
    return _full(site, fill_value=1)


@_rule("constant")
def _constant(site: Site, *, value: Dense) -> TensorRef:
    (pattern, repeats), type = dense_pattern(value), site.types[0]
    if len(pattern) * repeats != type.physical_bytes:
        raise Error("its value does not have the size of its type")
    shape = type.shape if repeats == 1 else (1,) * len(type.shape)
    stored = site.op("constant", input=pattern, input_dtype=WIRE_NAMES[type.dtype], out=shape)
    return stored if repeats == 1 else site.broadcast(stored)


@_rule("arange")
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


@_rule("prod")
def _product(
    site: Site, input: TensorRef, *, keep_dim: bool, dim_arg: list[int] | None = None
) -> TensorRef:
    rows = _gathered(site, input, dim_arg)
    return site.reshape(site.op("prod", rows, dim_arg=1, out=rows.shape[:1]), site.shape)


@_rule("argmax")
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


@_rule("dot_general")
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


def _pair(value: int | list[int]) -> list[int]:
    return [value, value] if isinstance(value, int) else value


def _image(input: TensorRef, flattened: Attribute | None) -> dict[str, int]:
    """The sizes of a channels-last input, whose first three axes may have been flattened."""
    names = ("batch_size", "input_height", "input_width")
    sizes = input.shape[:3] if flattened is None else [flattened.entries[name] for name in names]
    return dict(zip(names, sizes, strict=True))


def _windowed(site: Site, name: str, *operands: TensorRef | None, **fields: Any) -> list[TensorRef]:
    """A TTNN convolution or pool, whose results always have their first three axes flattened."""
    if not site.types[0].dtype.is_float:
        raise UnsupportedError("only floats are supported")
    flat = (1, 1, math.prod(site.shape[:3]), site.shape[3])
    flattened = replace(site, types=[replace(type, shape=flat) for type in site.types])
    return [site.reshape(ref, site.shape) for ref in flattened.add(name, *operands, **fields)]


def _sides(padding: int | list[int]) -> list[int]:
    """TTIR has them as top, left, bottom, right."""
    sides = _pair(padding)
    top, left, bottom, right = sides * 2 if len(sides) == 2 else sides
    return [top, left, bottom, right]


@_rule("conv2d")
def _conv2d(
    site: Site,
    input: TensorRef,
    weight: TensorRef,
    bias: TensorRef | None = None,
    *,
    stride: int | list[int],
    padding: int | list[int],
    dilation: int | list[int],
    groups: int,
    flattened_compat_info: Attribute | None = None,
    **axes: int,
) -> list[TensorRef]:
    channels_last = {"batch_dim": 0, "height_dim": 1, "width_dim": 2, "channel_dim": 3}
    if channels_last | axes != channels_last:
        raise UnsupportedError("only a convolution with its channels last is supported")
    top, left, bottom, right = _sides(padding)
    return _windowed(
        site,
        "conv2d",
        *(input, weight, bias),
        in_channels=input.shape[3],
        out_channels=weight.shape[0],
        kernel_size=list(weight.shape[2:]),
        stride=_pair(stride),
        padding=[top, bottom, left, right],
        dilation=_pair(dilation),
        groups=groups,
        **_image(input, flattened_compat_info),
    )


def _window(
    input: TensorRef,
    *,
    kernel: int | list[int],
    stride: int | list[int],
    padding: int | list[int],
    dilation: int | list[int],
    ceil_mode: bool,
    flattened_compat_info: Attribute | None = None,
) -> dict[str, Any]:
    """The fields that all pools have."""
    return {
        **_image(input, flattened_compat_info),
        "channels": input.shape[3],
        "kernel_size": _pair(kernel),
        "stride": _pair(stride),
        "padding": _sides(padding),
        "dilation": _pair(dilation),
        "ceil_mode": ceil_mode,
    }


@_rule("max_pool2d")
def _max_pool(site: Site, input: TensorRef, **window: Any) -> list[TensorRef]:
    return _windowed(site, "max_pool2d", input, **_window(input, **window))


@_rule("max_pool2d_with_indices")
def _max_pool_with_indices(
    site: Site, input: TensorRef, *_destinations: TensorRef, **window: Any
) -> Sequence[TensorRef]:
    return _windowed(site, "max_pool2d_with_indices", input, **_window(input, **window))


@_rule("avg_pool2d")
def _average_pool(
    site: Site,
    input: TensorRef,
    *,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    **window: Any,
) -> TensorRef:
    fields = _window(input, **window)
    if fields["dilation"] != [1, 1] or (divisor_override is not None and fields["ceil_mode"]):
        raise UnsupportedError("dilation is not supported, nor divisor_override with ceil_mode")
    counts_all = count_include_pad or divisor_override is not None
    (means,) = _windowed(site, "avg_pool2d", input, count_include_pad=counts_all, **fields)
    if divisor_override is None:
        return means
    factor = math.prod(fields["kernel_size"]) / divisor_override
    return site.op("multiply", means, _full(site, fill_value=factor))
