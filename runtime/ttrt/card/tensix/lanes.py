"""A vector of 32 signed 32-bit integers, for numba kernels.

numba widens integers to 64 bits and leaves vectorising to chance. A kernel written on `Lanes` is
always vector code, of whatever width the CPU has. Operators work lane by lane, a plain integer
stands for all lanes, and a comparison gives 0 or -1. Floats are carried as their bits.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

WIDTH = 32

Lanes = Any
Array = Any
_F = TypeVar("_F", bound=Callable[..., Any])

_WORD = ir.IntType(32)
_WORDS, _FLOATS = ir.VectorType(_WORD, WIDTH), ir.VectorType(ir.FloatType(), WIDTH)
_ZEROS = ir.Constant(_WORDS, None)


def inner(function: _F) -> _F:
    """For a function that only kernels call. It compiles sooner than a kernel."""
    jitable: _F = register_jitable(no_cfunc_wrapper=True)(function)
    return jitable


def _instruction(definition: Callable[..., Any]) -> Callable[..., Lanes]:
    """`definition` takes numba's context and the types, and gives a signature and a lowering."""
    return intrinsic(definition)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    word = context.cast(builder, value, kind, types.int32)
    return builder.shuffle_vector(builder.insert_element(_ZEROS, word, _WORD(0)), _ZEROS, _ZEROS)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return lower


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, operands)


def _nonzero(builder: Any, x: Any) -> Any:
    return builder.icmp_signed("!=", x, _ZEROS)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.sext(builder.icmp_signed(symbol, x, y), _WORDS)


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, x, y: builder.select(builder.icmp_signed(symbol, x, y), x, y)


def _binary_typer(context: Any) -> Callable[..., Any]:
    return lambda x, y: _LANES if _LANES in (x, y) else None


for _function, _emit in {
    operator.add: ir.IRBuilder.add,
    operator.sub: ir.IRBuilder.sub,
    operator.mul: ir.IRBuilder.mul,
    operator.and_: ir.IRBuilder.and_,
    operator.or_: ir.IRBuilder.or_,
    operator.xor: ir.IRBuilder.xor,
    operator.lshift: ir.IRBuilder.shl,
    operator.rshift: ir.IRBuilder.ashr,
    operator.lt: _comparison("<"),
    operator.le: _comparison("<="),
    operator.gt: _comparison(">"),
    operator.ge: _comparison(">="),
    operator.eq: _comparison("=="),
    operator.ne: _comparison("!="),
}.items():
    type_callable(_function)(_binary_typer)
    for _kinds in ((_LANES, _LANES), (_LANES, types.Integer), (types.Integer, _LANES)):
        lower_builtin(_function, *_kinds)(_lowering(_emit))


@_instruction
def lanes(typing: Any, x: Any) -> Any:
    return _LANES(x), _lowering(lambda builder, x: x)


@_instruction
def larger(typing: Any, x: Any, y: Any) -> Any:
    return _LANES(x, y), _lowering(_extreme(">"))


@_instruction
def smaller(typing: Any, x: Any, y: Any) -> Any:
    return _LANES(x, y), _lowering(_extreme("<"))


@_instruction
def where(typing: Any, condition: Any, x: Any, y: Any) -> Any:
    def emit(builder: Any, condition: Any, x: Any, y: Any) -> Any:
        return builder.select(_nonzero(builder, condition), x, y)

    return _LANES(condition, x, y), _lowering(emit)


@_instruction
def any_lane(typing: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return builder.icmp_signed("!=", builder.bitcast(_nonzero(builder, x), _WORD), _WORD(0))

    return types.boolean(x), _lowering(emit)


@_instruction
def leading_zeros(typing: Any, x: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        return _call(builder, f"ctlz.v{WIDTH}i32", _WORDS, x, cgutils.false_bit)

    return _LANES(x), _lowering(emit)


@_instruction
def to_float(typing: Any, x: Any) -> Any:
    return _LANES(x), _lowering(lambda b, x: b.bitcast(b.sitofp(x, _FLOATS), _WORDS))


def _on_floats(emit: Callable[..., Any]) -> Callable[..., Any]:
    return _lowering(
        lambda b, *xs: b.bitcast(emit(b, *(b.bitcast(x, _FLOATS) for x in xs)), _WORDS)
    )


@_instruction
def float_add(typing: Any, x: Any, y: Any) -> Any:
    return _LANES(x, y), _on_floats(ir.IRBuilder.fadd)


@_instruction
def float_multiply(typing: Any, x: Any, y: Any) -> Any:
    return _LANES(x, y), _on_floats(ir.IRBuilder.fmul)


@_instruction
def float_divide(typing: Any, x: Any, y: Any) -> Any:
    return _LANES(x, y), _on_floats(ir.IRBuilder.fdiv)


@_instruction
def float_multiply_add(typing: Any, x: Any, y: Any, z: Any) -> Any:
    """Fused if the CPU can do so."""
    name = f"fmuladd.v{WIDTH}f32"
    return _LANES(x, y, z), _on_floats(lambda builder, *xs: _call(builder, name, _FLOATS, *xs))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    vector = ir.VectorType(ir.IntType(signature.args[0].dtype.bitwidth), WIDTH)
    return builder.bitcast(builder.gep(array.data, [values[1]]), vector.as_pointer()), vector


@_instruction
def load(typing: Any, array: Any, start: Any) -> Any:
    """WIDTH elements of a contiguous array, unchecked. 16-bit ones are widened, as bfloat16."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _address(context, builder, signature, values)
        words = builder.load(address, align=2, typ=vector)
        return words if vector == _WORDS else builder.shl(builder.zext(words, _WORDS), _WORDS(16))

    return _LANES(array, types.intp), lower


@_instruction
def store(typing: Any, array: Any, start: Any, words: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, vector = _address(context, builder, signature, values)
        words = values[2]
        if vector != _WORDS:
            words = builder.trunc(builder.lshr(words, _WORDS(16)), vector)
        builder.store(words, address, align=2)

    return types.void(array, types.intp, words), lower
