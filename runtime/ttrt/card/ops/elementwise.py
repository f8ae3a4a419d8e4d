"""Elementwise ops."""

from dataclasses import replace
from itertools import zip_longest

from ttrt.card.launch import RESHAPE, RETYPE, UNSHARD, Launch, Launcher, launches
from ttrt.card.ops.layout import on_the_way, tilized
from ttrt.card.storage import is_sharded
from ttrt.card.terms import BF16, F32, FLOATS, I32, ROW_MAJOR, TILED, U8, U16, U32
from ttrt.ir.types import DType, TensorRef, TensorType

_BROADCAST_RANK = 6


def unary(*integers: DType, field: str = "input") -> Launcher:
    """A function of floats, and of the `integers`."""

    def launch(card: Launch) -> None:
        input = card[field]
        card.expect(field, FLOATS + integers)
        if input.layout is ROW_MAJOR and is_sharded(input):
            card.require(len(input.shape) > 1, "a row-major vector cannot be sharded here", UNSHARD)
        card.gives_like(input)

    return launch


def binary(*dtypes: DType, mixes_floats: bool = False, promotes: bool = False) -> Launcher:
    """Only an op that `mixes_floats` may choose its result's dtype.

    One that `promotes` casts a 32-bit integer beside a float to a float.
    """

    def launch(card: Launch) -> None:
        lhs, rhs = card["lhs"], card["rhs"]
        kinds = {lhs.dtype, rhs.dtype}
        if promotes and kinds & {I32, U32} and kinds & set(FLOATS):
            kinds -= {I32, U32}
        else:
            card.expect("lhs rhs", dtypes)
        if mixes_floats:
            rule = "operands of two dtypes must both be floats"
            card.require(len(kinds) == 1 or kinds <= set(FLOATS), rule, RETYPE)
        else:
            card.require(len(kinds) == 1, "the operands must have one dtype", RETYPE)
        check_broadcast(card, lhs, rhs)
        card.gives(None if mixes_floats else lhs.dtype)

    return launch


launches(
    *("exp", "expm1", "erf", "erfc", "sin", "cos", "tan", "atan", "asinh", "asin", "acos", "tanh"),
    *("sigmoid", "hardsigmoid", "gelu", "silu", "mish", "cbrt", "sqrt", "rsqrt", "log", "log1p"),
    *("reciprocal", "ceil", "floor", "round", "sign", "isfinite"),
)(unary())
launches("abs", "relu", "relu6")(unary(I32, U32, U16, U8))
launches("bitwise_not")(unary(I32, U32))
launches("neg")(unary(I32))
launches("leaky_relu")(unary(U32, U16, U8))
launches("logical_not")(unary(I32, U32, U16))

launches("add", "subtract", "logical_and", "logical_or", "logical_xor")(
    binary(*FLOATS, I32, U32, U16, mixes_floats=True)
)
launches("multiply")(binary(*FLOATS, I32, U32, U16, mixes_floats=True, promotes=True))
launches("atan2", "pow_tensor")(binary(*FLOATS))
launches("remainder", "maximum", "minimum")(binary(*FLOATS, I32, U32))
launches("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_right_shift", "logical_left_shift")(
    binary(I32, U32, U16)
)
launches("logical_right_shift")(binary(I32, U32))


def _check_broadcast_rank(card: Launch, lhs: TensorType, rhs: TensorType) -> None:
    axes = list(zip_longest(reversed(lhs.shape), reversed(rhs.shape), fillvalue=1))
    rule = f"only the last {_BROADCAST_RANK} dimensions broadcast"
    card.require(all(a == b for a, b in axes[_BROADCAST_RANK:]), rule, RESHAPE)


def check_broadcast(card: Launch, lhs: TensorType, rhs: TensorType) -> None:
    """The kernel works on rows only if both operands are row-major and interleaved."""
    _check_broadcast_rank(card, lhs, rhs)
    in_rows = lhs.layout is rhs.layout is ROW_MAJOR
    if not in_rows or is_sharded(lhs) or is_sharded(rhs):
        tilized(card, lhs)
        tilized(card, rhs)
    card.gives(layout=ROW_MAJOR if in_rows else TILED)


@launches("eq", "ne", "lt", "le", "gt", "ge")
def compare(card: Launch) -> None:
    """uint8 is compared as uint16."""
    if {card["lhs"].dtype, card["rhs"].dtype} <= {U8, U16}:
        _check_broadcast_rank(card, card["lhs"], card["rhs"])
        for type in (card["lhs"], card["rhs"]):
            if type.dtype is U8:
                on_the_way(card, "uint16 copy", replace(type, dtype=U16))
    else:
        binary(*FLOATS, I32, U32, U16, U8, mixes_floats=True)(card)


@launches("pow_scalar")
def pow_scalar(card: Launch) -> None:
    """A square is a product, which integers have too."""
    squares_tiles = card.op["rhs"] == 2 and card["lhs"].layout is TILED
    unary(*(I32, U32, U16) if squares_tiles else (), field="lhs")(card)


@launches("clamp_scalar")
def clamp_scalar(card: Launch) -> None:
    input = card["input"]
    card.expect("input", (*FLOATS, I32))
    has_whole_bounds = isinstance(card.op["min"], int) and isinstance(card.op["max"], int)
    card.gives(input.dtype if input.dtype.is_float or has_whole_bounds else F32, input.layout)


@launches("clamp_tensor")
def clamp_tensor(card: Launch) -> None:
    card.expect("input min max", (*FLOATS, I32, U32))
    dtypes = {ref.dtype for ref in card.op.operands}
    card.require(len(dtypes) == 1, "the operands must have one dtype", RETYPE)
    on_the_way(card, "partial result")


@launches("divide")
def divide(card: Launch) -> None:
    binary(*FLOATS, I32, mixes_floats=True, promotes=True)(card)
    if card["lhs"].dtype is card["rhs"].dtype is I32:
        rule = "the quotient of int32 tensors must be declared float32"
        card.require(card.result.dtype is F32, rule, "Typecast the result afterwards.")


@launches("where")
def where(card: Launch) -> None:
    first, second, third = (ref.type for ref in card.op.operands)
    for other in (second, third):
        _check_broadcast_rank(card, first, other)
    if not is_sharded(first):
        card.expect("first", layout=TILED)
    if second.dtype.is_float and not first.dtype.is_float:
        on_the_way(card, "cast of the condition", replace(first, dtype=second.dtype, layout=TILED))
    card.gives(second.dtype, TILED)


@launches("quantize", "dequantize", "requantize")
def quantize(card: Launch) -> None:
    """Along an axis, it is a chain of elementwise ops."""
    name, has_axis = card.op.name, card.has("axis")
    card.expect("input", FLOATS if name == "quantize" else (I32, U8))
    card.expect(
        "result", (F32, BF16) if name == "dequantize" else (I32,) if has_axis else (I32, U8)
    )
    if has_axis:
        given = [field for field, value in card.op.fields.items() if isinstance(value, TensorRef)]
        card.expect(" ".join(field for field in given if "scale" in field), FLOATS)
        card.expect(" ".join(field for field in given if "zero_point" in field), (I32,))
        dtype = card["input"].dtype if name == "quantize" else F32
        on_the_way(card, "partial result", replace(card["input"], dtype=dtype))


@launches("dropout")
def dropout(card: Launch) -> None:
    card.expect("input", (BF16,), None if is_sharded(card["input"]) else TILED)
