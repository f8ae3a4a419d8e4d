"""The compiled loops of the block-float formats.

A tile is four faces of 16 rows, and each row of a face is a block of 16 elements. It is stored as
the 64 blocks' exponents, then a code for each element: a sign above a magnitude with no hidden bit.
`words` is float32's bits, shaped (batch, rows, columns). Each kernel does the rows of tiles from
`first` up to `last`.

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
def pack(words: Array, first: int, last: int, packed: Array, bits: int) -> None:
    """`words` may also be bfloat16's bits."""
    _, rows, columns = words.shape
    down, across, tile = -(-rows // 32), -(-columns // 32), np.empty((32, 32), np.int32)
    for tile_row in range(first, last):
        batch, top = tile_row // down, tile_row % down * 32
        for column in range(across):
            height, width = min(32, rows - top), min(32, columns - column * 32)
            if height < 32 or width < 32:
                tile[:] = 0
            for row in range(height):
                for lane in range(width):
                    word = words[uintp(batch), uintp(top + row), uintp(column * 32 + lane)]
                    tile[row, lane] = word << 32 - 8 * words.itemsize
            place = (tile_row * across + column) * tile_bytes(bits)
            _pack_tile(packed.ctypes.data + uintp(place), bits, tile)


@kernel()
def widen(words: Array, first: int, last: int, packed: Array, bits: int) -> None:
    _, rows, columns = words.shape
    down, across, tile = -(-rows // 32), -(-columns // 32), np.empty((32, 32), np.int32)
    for tile_row in range(first, last):
        batch, top = tile_row // down, tile_row % down * 32
        for column in range(across):
            place = (tile_row * across + column) * tile_bytes(bits)
            widen_tile(packed.ctypes.data + uintp(place), bits, tile)
            for row in range(min(32, rows - top)):
                for lane in range(min(32, columns - column * 32)):
                    word = tile[row, lane]
                    words[uintp(batch), uintp(top + row), uintp(column * 32 + lane)] = word


@instruction
def _pack_tile(_: Any, address: Any, bits: Any, tile: Any) -> Any:
    """Encode a 32x32 array of float32's bits as the tile at an address."""

    def encode(build: Any, bits: int, exponent: Any, codes: Any, values: Any) -> None:
        shared, whole = _encoded(build, build.load(values, align=4), bits - 1)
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
        number, data = address.type, context.make_array(tile)(context, build, array).data
        exponents = pointer(build, address, _BYTE)
        values = build.bitcast(data, values_type.as_pointer())

        def visit_all(bits: int) -> None:
            codes = pointer(build, build.add(address, number(64)), ir.VectorType(_BYTE, 2 * bits))
            with cgutils.for_range(build, number(16)) as row:
                for face in range(4):
                    block = build.add(row.index, number(16 * face))
                    corner = number(face // 2 * 32 + face % 2)
                    run = build.add(corner, build.mul(row.index, number(2)))
                    places = (exponents, block), (codes, block), (values, run)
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
