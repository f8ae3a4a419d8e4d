"""Ways to damage a binary.

Changed bytes mostly test the reader, since a compiler's binary must still agree with its debug
text. So the other mutations decode the binary, change its records, and encode it again.
"""

import gzip
import re
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any, NamedTuple

import ttrt
from fuzz.text import ATTRIBUTES, change_tokens, mutate_text
from ttrt.formats.binaries.writing import encode_as_ours, to_record
from ttrt.formats.flatbuffers.schema import (
    Record,
    Scalar,
    String,
    Struct,
    Table,
    Type,
    Union,
    Vector,
)
from ttrt.formats.flatbuffers.writer import encode
from ttrt.formats.loader import is_flatbuffer
from ttrt.formats.ttnn.schemas import binary_schema

_INTEGERS = (0, 1, 2, 3, 4, 7, 31, 32, 33, 255, 4096, 65536, 2**20, 2**31 - 1, 2**32 - 1)
_NEGATIVES = (-1, -2, -5, -(2**31))
_FLOATS = (0.0, -0.0, 1e-30, 0.5, -1.0, 3e9, 1e38, float("inf"), float("-inf"), float("nan"))
_WORDS = ("", "relu", "bilinear", "\x1b[2J", "../x", "é\0")
_ATTRIBUTE_GROUP = re.compile(r"\)[^()]* : \(")


class _Place(NamedTuple):
    """Where a record holds a value."""

    holder: Any
    key: Any
    type: Type


def mutate(data: bytes, random: Random) -> bytes:
    if not is_flatbuffer(data):
        return mutate_text(data.decode(errors="replace"), random).encode()
    ways = [None, _change_fields, _change_everywhere, _change_text, _change_module]
    how = random.choices(ways, [2, 5, 2, 2, 1])[0]
    try:
        return how(to_record(ttrt.load(data)), random) if how else change_bytes(data, random)
    except ttrt.Error:  # It cannot be decoded, or the change cannot be encoded.
        return change_bytes(data, random)


def mutate_gzipped(data: bytes, random: Random) -> bytes:
    """Text in one or more members. Either it is damaged, or they are."""
    if random.random() < 0.5:
        return gzip.compress(mutate(data, random), mtime=0)
    at = random.randrange(len(data))
    packed = b"".join(
        gzip.compress(x, random.choice((0, 9)), mtime=0) for x in (data[:at], data[at:])
    )
    return random.choice((change_bytes(packed, random), packed[:at], packed + data[:at]))


def change_bytes(data: bytes, random: Random) -> bytes:
    damaged = bytearray(data.ljust(16, b"\0"))
    for _ in range(random.randint(1, 4)):
        width = random.choice((1, 2, 4))
        at = random.randrange(len(damaged) // width) * width
        old = int.from_bytes(damaged[at : at + width], "little")
        new = random.choice((old ^ 1 << random.randrange(32), old + 4, old - 4, _integer(random)))
        damaged[at : at + width] = (new % 256**width).to_bytes(width, "little")
    return bytes(damaged)


def _change_fields(root: Record, random: Random) -> bytes:
    """A few values, with our schema hash so that no text contradicts them."""
    groups = _places_by_field(root)
    for _ in range(random.choice((1, 1, 2, 3))):
        holder, key, type = random.choice(random.choice(groups))
        if isinstance(holder, dict) or key < len(holder):
            holder[key] = _changed(holder[key], type, random, partial(_peers, groups, type))
    return encode_as_ours(root)


def _change_everywhere(root: Record, random: Random) -> bytes:
    """One size or dtype wherever it occurs, so that the program still agrees with itself."""
    scalars = [p for group in _places_by_field(root) for p in group if isinstance(p.type, Scalar)]
    chosen = [p for p in scalars if isinstance(p.holder, list) or p.key == "data_type"]
    holder, key, type = random.choice(chosen or scalars)
    old = holder[key]
    new = _changed(old, type, random, list)
    for holder, key, _ in scalars:
        if holder[key] == old and not isinstance(holder[key], bool | float) and key != "global_id":
            holder[key] = new
    return encode_as_ours(root)


def _change_text(root: Record, random: Random) -> bytes:
    """One op's debug text, with a foreign schema hash so that the text is parsed."""
    operations = [each for program in root["programs"] for each in program["operations"] or ()]
    operation = random.choice(operations or [{"debug_info": ""}])
    text = operation["debug_info"] or " "
    if random.random() < 0.5:  # State any of its fields, to be of any kind.
        name = random.choice([*(operation.get("type") or ()), "input", "operandSegmentSizes"])
        attribute = f"{name} = {random.choice(ATTRIBUTES)}"
        text = _ATTRIBUTE_GROUP.sub(f") <{{{attribute}}}> : (", text, count=1)
    operation["debug_info"] = change_tokens(text, random, random.randint(0, 2))
    return _encode_as_foreign(root)


def _change_module(root: Record, random: Random) -> bytes:
    """The embedded module, with no debug text so that the binary is read from it."""
    for program in root["programs"]:
        for operation in program["operations"] or ():
            operation["debug_info"] = None
    source = (root["mlir"] or {}).get("source") or ""
    return _encode_as_foreign(root | {"mlir": {"source": mutate_text(source, random)}})


def _encode_as_foreign(root: Record) -> bytes:
    return encode(binary_schema(), root | {"schema_hash": "foreign", "ttmlir_git_hash": None})


def _places_by_field(root: Record) -> list[list[_Place]]:
    """Grouped by table and field, so that a rare attribute is chosen as often as a shape."""
    groups: dict[str, list[_Place]] = {}
    for name, place in _places(root, binary_schema().root, "", set()):
        # Nothing reads most of a system descriptor, so its many fields count as one.
        groups.setdefault("system" if name.startswith(("Chip", "CPU")) else name, []).append(place)
    return list(groups.values())


def _places(value: Any, type: Type, name: str, seen: set[int]) -> Iterator[tuple[str, _Place]]:
    if id(value) in seen:
        return
    children: list[tuple[str, _Place]] = []
    if isinstance(type, Vector) and isinstance(value, list):
        children = [(f"{name}[]", _Place(value, at, type.element)) for at in range(len(value))]
    elif isinstance(type, Table | Struct) and isinstance(value, dict):
        for key in value:
            kind = type.fields[key][1]
            if isinstance(kind, Union):
                kind = kind.members.get(value[f"{key}_type"], kind)
            children.append((f"{type.name}.{key}", _Place(value, key, kind)))
    for label, place in children:
        seen.add(id(value))
        yield label, place
        yield from _places(value[place.key], place.type, label, seen)


def _peers(groups: list[list[_Place]], type: Type) -> list[Any]:
    """The values of this type in the binary."""
    places = (place for group in groups for place in group if place.type is type)
    return [holder[key] for holder, key, _ in places if isinstance(holder, dict)]


def _changed(value: Any, type: Type, random: Random, peers: Callable[[], list[Any]]) -> Any:
    if isinstance(type, Scalar):
        if type.names:
            return random.choice([*type.numbers, 99])
        if type.code == "?":
            return not value
        if type.code in "fd":
            return random.choice(_FLOATS)
        return random.choice(((value or 0) + random.choice((-1, 1)), _integer(random)))
    if isinstance(type, String):
        return random.choice([None, *_WORDS])
    if isinstance(type, Vector) and value:
        items = list(value)
        at = random.randrange(len(items))
        shuffled = random.sample(items, len(items))
        return random.choice((None, [], items[:at] + items[at + 1 :], items + items[at:], shuffled))
    if isinstance(type, Vector) and isinstance(type.element, Scalar):
        return [_integer(random) for _ in range(random.randint(1, 4))]
    return random.choice([None, {}, *peers()]) if isinstance(type, Table) else None


def _integer(random: Random) -> int:
    return random.choice(_INTEGERS + _NEGATIVES)
