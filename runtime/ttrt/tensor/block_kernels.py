"""The compiled loops of the block-float formats.

A tile is 64 exponent bytes, one for each 16-element face row, then a code for each element: a sign
above a magnitude with no hidden bit. `words` is float32 bits, shaped (batch, rows, columns). Each
kernel does the rows of tiles from `first` up to `last`.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import int32, uintp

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


@kernel()
def unpack(words: Array, first: int, last: int, packed: Array, bits: int, table: Array) -> None:
    _, rows, columns = words.shape
    down, across, tile_bytes = -(-rows // 32), -(-columns // 32), 64 + 128 * bits
    for tile_row in range(first, last):
        for row in range(min(32, rows - tile_row % down * 32)):
            target = words[tile_row // down, tile_row % down * 32 + row]
            for block in range(-(-columns // 16)):
                tile = (tile_row * across + block // 2) * tile_bytes
                index = _block_index(row, block % 2)
                exponent = packed[uintp(tile + index)]
                start, lanes = tile + 64 + index * 2 * bits, min(16, columns - block * 16)
                if bits == 8:
                    for lane in range(lanes):
                        code = packed[uintp(start + lane)]
                        target[uintp(block * 16 + lane)] = table[exponent, code]
                else:
                    for lane in range(lanes):
                        nibble = packed[uintp(start + (lane >> 1))] >> (lane & 1) * 4 & 15
                        target[uintp(block * 16 + lane)] = table[exponent, uintp(nibble)]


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
