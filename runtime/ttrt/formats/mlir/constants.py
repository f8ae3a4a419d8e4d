"""The bytes of a constant, from each form of `dense<...>`."""

import math
import re
import struct

from ttrt.errors import Error, abridged
from ttrt.formats.mlir import bounds
from ttrt.formats.mlir.values import Attribute, Dense, ShapedType
from ttrt.ir.types import checked_shape

# How `struct` packs each element type. A bfloat16 is the upper half of a float32.
_CODES = {
    **{"f16": "e", "bf16": "H", "f32": "f", "f64": "d", "i1": "B", "index": "q"},
    **{f"{sign}i{8 << n}": code for n, code in enumerate("bhiq") for sign in ("", "s")},
    **{f"ui{8 << n}": code for n, code in enumerate("BHIQ")},
}
_SEPARATORS = re.compile(r"[\s,\[\]]++")
_MOST_PER_CHARACTER = 4  # A hexadecimal digit holds four booleans.
_FLAGS = {"true": "1", "false": "0"}


def element_name(element: object) -> str:
    """The scalar type in which elements are stored. A quantized type names its integer first."""
    if isinstance(element, Attribute) and element.name.startswith("!quant."):
        stored = re.split(r"[:<]", element.text, maxsplit=1)[0].strip()
        return stored.replace("u", "ui")
    return str(element)


def dense_bytes(dense: Dense) -> bytes:
    """Row-major and little-endian, in the constant's own element type. An `i1` takes a byte."""
    if dense.text is None:
        raise Error(
            "its constant was elided when the text was printed; print it again without "
            "--mlir-elide-elementsattrs-if-larger or --mlir-elide-resource-strings-if-larger"
        )
    if not isinstance(dense.type, ShapedType) or min(dense.type.shape, default=0) < 0:
        raise Error("its constant has no fixed shape")
    element = element_name(dense.type.element)
    if element not in _CODES:
        raise Error(f"its constant has elements of the unknown type {abridged(element, 40)}")
    size = struct.calcsize(_CODES[element])
    count = math.prod(checked_shape(dense.type.shape))
    if count * size > bounds.CONSTANT_BYTES + len(dense.text):
        raise Error(f"its constant is past the limit of {bounds.CONSTANT_BYTES:,} bytes")
    try:
        is_hex = dense.text.startswith('"')
        data = _hexadecimal(dense.text, element, count) if is_hex else _listed(dense.text, element)
    except (ValueError, OverflowError, struct.error) as error:
        raise Error(f"its constant is not of {element}: {abridged(str(error), 80)}") from None
    if len(data) == size and not dense.text.startswith("["):  # One value stands for all.
        return data * count
    if len(data) != count * size:
        raise Error(f"its constant has {len(data) // size:,} elements, and its shape {count:,}")
    return data


def dense_pattern(dense: Dense) -> tuple[bytes, int]:
    """Its bytes, and how many times they repeat. One value is not spread until it is used."""
    if isinstance(dense.type, ShapedType) and dense.text and not dense.text.startswith("["):
        count = math.prod(checked_shape(dense.type.shape))
        if count > _MOST_PER_CHARACTER * len(dense.text):
            return dense_bytes(Dense(dense.text, dense.type._replace(shape=()))), count
    return dense_bytes(dense), 1


def _hexadecimal(text: str, element: str, count: int) -> bytes:
    data = bytes.fromhex(text.strip('"').removeprefix("0x"))
    if element == "i1" and len(data) == (count + 7) // 8:  # Eight to a byte.
        return bytes(byte >> bit & 1 for byte in data for bit in range(8))[:count]
    return data


def _listed(text: str, element: str) -> bytes:
    literals = [_FLAGS.get(literal, literal) for literal in _SEPARATORS.split(text) if literal]
    packed = {literal: _packed(literal, element) for literal in set(literals)}
    return b"".join(map(packed.__getitem__, literals))


def _packed(literal: str, element: str) -> bytes:
    code = f"<{_CODES[element]}"
    if literal.startswith("0x"):  # The bits themselves.
        return int(literal, 16).to_bytes(struct.calcsize(code), "little")
    if element == "bf16":
        (bits,) = struct.unpack("<I", struct.pack("<f", float(literal)))
        return struct.pack(code, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    if element.startswith("f"):
        return struct.pack(code, float(literal))
    value = int(literal)
    is_signless = element[0] == "i"  # Such a type takes signed and unsigned values alike.
    return struct.pack(code.upper() if is_signless and value >= 0 else code, value)
