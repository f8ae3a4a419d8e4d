"""The compiled loops of the block-float formats.

A tile is four faces of 16 rows, and each row of a face is a block of 16 elements. It is stored as
the 64 blocks' exponents, then a code for each element: a sign above a magnitude with no hidden bit.

A block is one vector. The instructions are spelled out, since numba does not find them by itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uintp
from numba.core import cgutils

from ttrt.tensor.jit import LANES, call, instruction, kernel, pointer, spread

Array = np.ndarray[Any, Any]

_BYTE, _WORD = ir.IntType(8), ir.IntType(32)
_WORDS, _FLOATS = ir.VectorType(_WORD, LANES), ir.VectorType(ir.FloatType(), LANES)


@kernel(inline="always")
def tile_bytes(bits: int) -> int:
    return 64 + 128 * bits


@kernel()
def convert(words: Array, first: int, last: int, start: int, bits: int, packs: bool) -> None:
    """Pack or widen the rows of tiles from `first` up to `last`.

    `words` is float32's or bfloat16's bits, shaped (batch, rows, columns). `start` is the address
    of the first tile.
    """
    _, rows, columns = words.shape
    down, across, padded = -(-rows // 32), -(-columns // 32), np.empty((32, 32), words.dtype)
    for number in range(first * across, last * across):
        top, left = number // across % down * 32, number % across * 32
        window = words[number // across // down, top : top + 32, left : left + 32]
        address = uintp(start + number * tile_bytes(bits))
        tile = window if window.size == 32 * 32 else padded
        if packs:
            if window.size < 32 * 32:
                padded[:] = 0
                _copy_corner(window, padded, window.shape)
            _pack_tile(address, bits, tile)
        else:
            widen_tile(address, bits, tile)
            if window.size < 32 * 32:
                _copy_corner(padded, window, window.shape)


@kernel(inline="always")
def _copy_corner(source: Array, target: Array, shape: tuple[int, ...]) -> None:
    for row in range(shape[0]):
        for column in range(shape[1]):
            target[row, column] = source[row, column]


@instruction
def _pack_tile(_: Any, address: Any, bits: Any, tile: Any) -> Any:
    """Encode a 32x32 array of float32's or bfloat16's bits as the tile at an address."""

    def encode(build: Any, bits: int, exponent: Any, codes: Any, values: Any) -> None:
        words = build.load(values, align=2)
        if words.type != _WORDS:
            words = build.shl(build.zext(words, _WORDS), _WORDS(16))
        shared, whole = _encoded(build, words, bits - 1)
        if bits == 4:  # Two to a byte, the earlier in the low nibble.
            halves = (ir.VectorType(_WORD, 8)(list(range(first, LANES, 2))) for first in (0, 1))
            low, high = (build.shuffle_vector(whole, whole, lanes) for lanes in halves)
            whole = build.or_(low, build.shl(high, high.type(4)))
        build.store(build.trunc(shared, _BYTE), exponent)
        build.store(build.trunc(whole, codes.type.pointee), codes, align=1)

    return _for_each_block(encode, tile)


@instruction
def widen_tile(_: Any, address: Any, bits: Any, tile: Any) -> Any:
    """Decode the tile at an address into a 32x32 array of float32's or bfloat16's bits."""

    def decode(build: Any, bits: int, exponent: Any, codes: Any, values: Any) -> None:
        whole = build.zext(build.load(codes, align=1), ir.VectorType(_WORD, 2 * bits))
        if bits == 4:
            low, high = build.and_(whole, whole.type(15)), build.lshr(whole, whole.type(4))
            order = _WORDS([lane // 2 + lane % 2 * 8 for lane in range(LANES)])
            whole = build.shuffle_vector(low, high, order)
        words = _decoded(build, build.zext(build.load(exponent), _WORD), whole, bits - 1)
        if values.type.pointee != _WORDS:
            words = build.trunc(build.lshr(words, _WORDS(16)), values.type.pointee)
        build.store(words, values, align=2)

    return _for_each_block(decode, tile)


def _for_each_block(visit: Callable[[Any, int, Any, Any, Any], None], tile: Any) -> Any:
    """An instruction that gives `visit` pointers to each block's exponent, codes and values."""
    values_type = ir.VectorType(ir.IntType(tile.dtype.bitwidth), LANES)

    def generate(context: Any, build: Any, _: Any, arguments: Any) -> None:
        address, bits, array = arguments
        number, values = address.type, context.make_array(tile)(context, build, array)
        corner, stride = build.ptrtoint(values.data, number), build.extract_value(values.strides, 0)
        exponents = pointer(build, address, _BYTE)

        def visit_all(bits: int) -> None:
            codes = pointer(build, build.add(address, number(64)), ir.VectorType(_BYTE, 2 * bits))
            with cgutils.for_range(build, number(16)) as face_row:
                for face in range(4):
                    block = build.add(face_row.index, number(16 * face))
                    row = build.add(face_row.index, number(face // 2 * 16))
                    halves = pointer(build, build.add(corner, build.mul(row, stride)), values_type)
                    places = (exponents, block), (codes, block), (halves, number(face % 2))
                    visit(build, bits, *(build.gep(base, [index]) for base, index in places))

        with build.if_else(build.icmp_signed("==", bits, bits.type(4))) as (nibbles, whole_bytes):
            with nibbles:
                visit_all(4)
            with whole_bytes:
                visit_all(8)

    return types.void(uintp, types.intp, tile), generate


def _encoded(build: Any, words: Any, width: int) -> tuple[Any, Any]:
    """A block's exponent and codes, with magnitudes of `width` bits that round ties to even."""

    def at_most(values: Any, limit: int) -> Any:
        return call(build, f"llvm.umin.v{LANES}i32", _WORDS, values, _WORDS(limit))

    def unless_zero(test: Any, values: Any) -> Any:
        return build.select(build.icmp_signed("==", test, _WORDS(0)), _WORDS(0), values)

    exponents = build.and_(build.lshr(words, _WORDS(23)), _WORDS(0xFF))
    shared = call(build, f"llvm.vector.reduce.umax.v{LANES}i32", _WORD, exponents)
    significands = build.or_(build.and_(words, _WORDS(0x7FFFFF)), _WORDS(0x800000))
    gaps = at_most(build.sub(spread(build, shared), exponents), 31)
    aligned, dropped = build.lshr(unless_zero(exponents, significands), gaps), 24 - width
    is_odd = build.and_(build.lshr(aligned, _WORDS(dropped)), _WORDS(1))
    rounded = build.add(aligned, build.add(is_odd, _WORDS((1 << dropped - 1) - 1)))
    magnitudes = at_most(build.lshr(rounded, _WORDS(dropped)), (1 << width) - 1)
    signs = build.shl(build.lshr(words, _WORDS(31)), _WORDS(width))
    return shared, unless_zero(magnitudes, build.or_(magnitudes, signs))


def _decoded(build: Any, shared: Any, codes: Any, width: int) -> Any:
    """The float32 bits of a block's codes."""
    magnitudes = build.and_(codes, _WORDS((1 << width) - 1))
    signs = build.shl(build.lshr(codes, _WORDS(width)), _WORDS(31))
    # Converting normalises each magnitude. The shared exponent then joins its own.
    whole = build.bitcast(build.sitofp(magnitudes, _FLOATS), _WORDS)
    scale = build.shl(build.sub(shared, _WORD(126 + width)), _WORD(23))
    sizes = build.add(whole, spread(build, scale))
    underflows = build.icmp_signed("<", sizes, _WORDS(0))
    values = build.select(underflows, _WORDS(0), build.or_(sizes, signs))
    return build.select(build.icmp_signed("==", magnitudes, _WORDS(0)), signs, values)
