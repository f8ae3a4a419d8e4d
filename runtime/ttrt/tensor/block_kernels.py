"""The compiled loops of the block-float formats.

A tile is 64 exponent bytes, one for each 16-element face row, then a code for each element: a sign
above a magnitude with no hidden bit. `words` is float32 bits, shaped (batch, rows, columns). Each
kernel does the rows of tiles from `first` up to `last`.
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int32, types, uintp
from numba.extending import intrinsic

from ttrt.tensor.jit import kernel

Array = np.ndarray[Any, Any]


@kernel(inline="always")
def _block_index(row: int, half: int) -> int:
    """The place within its tile of the left or right half of a row."""
    return (row // 16 * 2 + half) * 16 + row % 16


@kernel()
def _encode_row(words: Array, bits: int, exponents: Array, shared: Array, codes: Array) -> None:
    # Separate loops over the whole row, in 32-bit arithmetic, so that each is vectorised.
    for block in range(len(exponents)):
        largest = int32(0)
        for lane in range(16):
            largest = max(largest, int32(words[uintp(block * 16 + lane)] & 0x7F800000))
        exponents[block] = largest >> 23
        for lane in range(16):
            shared[uintp(block * 16 + lane)] = largest >> 23
    dropped, top = int32(25 - bits), int32((1 << (bits - 1)) - 1)
    below_half, sign = int32((1 << (dropped - 1)) - 1), int32(top + 1)
    for index in range(len(words)):
        word = words[index]
        exponent = int32((word >> 23) & 0xFF)
        significand = int32((word & 0x7FFFFF) | 0x800000) if exponent else int32(0)
        aligned = int32(significand >> min(int32(shared[index] - exponent), int32(31)))
        to_even = int32(aligned + below_half + int32(int32(aligned >> dropped) & 1))
        magnitude = min(int32(to_even >> dropped), top)
        codes[index] = magnitude | sign if word < 0 and magnitude else magnitude


@kernel()
def pack(words: Array, first: int, last: int, packed: Array, bits: int) -> None:
    _, rows, columns = words.shape
    down, across, tile_bytes = -(-rows // 32), -(-columns // 32), 64 + 128 * bits
    padded, shared = np.zeros(across * 32, np.int32), np.empty(across * 32, np.int32)
    exponents, codes = np.empty(across * 2, np.uint8), np.empty(across * 32, np.uint8)
    for tile_row in range(first, last):
        for row in range(32):
            source_row = tile_row % down * 32 + row
            if source_row < rows:
                source = words[tile_row // down, source_row]
                for column in range(columns):
                    padded[column] = source[column]
            else:
                padded[:] = 0
            _encode_row(padded, bits, exponents, shared, codes)
            if bits == 4:  # Two to a byte, the earlier in the low nibble.
                for pair in range(across * 16):
                    codes[pair] = codes[uintp(2 * pair)] | codes[uintp(2 * pair + 1)] << 4
            source_words, target_words = codes.view(np.uint64), packed.view(np.uint64)
            width = bits // 4
            for block in range(across * 2):
                tile = (tile_row * across + block // 2) * tile_bytes
                index = _block_index(row, block % 2)
                packed[uintp(tile + index)] = exponents[block]
                start = (tile + 64) // 8 + index * width
                for word in range(width):
                    target_words[uintp(start + word)] = source_words[uintp(block * width + word)]


@intrinsic  # type: ignore[untyped-decorator]
def _widen_block(_: Any, source: Any, bits: Any, exponent: Any, target: Any, size: Any) -> Any:
    """Decode 16 codes from one address to another. numba finds no vector instructions for this."""
    byte, half, word = (ir.IntType(width) for width in (8, 16, 32))
    words, floats = ir.VectorType(word, 16), ir.VectorType(ir.FloatType(), 16)

    def generate(_: Any, build: Any, __: Any, arguments: Any) -> None:
        source, bits, exponent, target, size = arguments

        def load(count: int) -> Any:
            pointer = build.inttoptr(source, ir.VectorType(byte, count).as_pointer())
            return build.zext(build.load(pointer, align=1), ir.VectorType(word, count))

        def store(values: Any) -> None:
            build.store(values, build.inttoptr(target, values.type.as_pointer()), align=2)

        def decode(codes: Any, width: int) -> None:
            step = build.shl(build.sub(build.zext(exponent, word), word(width - 1)), word(23))
            steps = build.shuffle_vector(
                *[build.insert_element(words(0), step, word(0))] * 2, words(0)
            )
            magnitudes = build.sitofp(build.and_(codes, words((1 << width) - 1)), floats)
            sizes = build.bitcast(build.fmul(magnitudes, build.bitcast(steps, floats)), words)
            values = build.or_(sizes, build.shl(build.lshr(codes, words(width)), words(31)))
            with build.if_else(build.icmp_signed("==", size, size.type(2))) as (narrow, wide):
                with narrow:
                    store(build.trunc(build.lshr(values, words(16)), ir.VectorType(half, 16)))
                with wide:
                    store(values)

        with build.if_else(build.icmp_signed("==", bits, bits.type(4))) as (nibbles, whole_bytes):
            with nibbles:
                pairs = load(8)
                order = words([lane // 2 + lane % 2 * 8 for lane in range(16)])
                decode(build.shuffle_vector(pairs, build.lshr(pairs, pairs.type(4)), order), 3)
            with whole_bytes:
                decode(load(16), 7)

    return types.void(uintp, types.intp, types.uint8, uintp, types.intp), generate


@kernel()
def widen(
    words: Array,
    first: int,
    last: int,
    packed: Array,
    bits: int,
    table: Array,
    start: int,
    across: int,
) -> None:
    """`words` has whole blocks, and may be bfloat16's bits. Its corner is tile number `start`, of a
    tensor that is `across` tiles wide."""
    _, rows, columns = words.shape
    down, tile_bytes, size = -(-rows // 32), 64 + 128 * bits, words.itemsize
    for tile_row in range(first, last):
        batch, top = tile_row // down, tile_row % down * 32
        corner = words.ctypes.data + batch * words.strides[0] + top * words.strides[1]
        for block in range(columns // 16):
            tile = (start + tile_row * across + block // 2) * tile_bytes
            for row in range(min(32, rows - top)):
                index = _block_index(row, block % 2)
                exponent, codes = packed[uintp(tile + index)], tile + 64 + index * 2 * bits
                if 7 <= exponent < 255:
                    target = corner + row * words.strides[1] + block * 16 * size
                    _widen_block(packed.ctypes.data + codes, bits, exponent, target, size)
                    continue
                for lane in range(16):  # These underflow or are not finite, which the table knows.
                    place = lane * bits
                    code = packed[codes + place // 8] >> place % 8 & (1 << bits) - 1
                    words[batch, top + row, block * 16 + lane] = (
                        table[exponent, code] >> 32 - 8 * size
                    )


@cache
def decoding_table(bits: int) -> Array:
    """The float32 bits of each code under each shared exponent."""
    width = bits - 1
    shared, code = np.ogrid[:256, : 1 << bits]
    magnitude, sign = code % (1 << width), code >> width << 31
    zeros = width - np.frexp(magnitude)[1]
    fraction = (magnitude << (zeros + 24 - width)) & 0x7FFFFF
    word = np.where(zeros > shared, 0, sign | (shared - zeros) << 23 | fraction)
    return np.where(magnitude == 0, sign, word).astype(np.uint32).view(np.int32)
