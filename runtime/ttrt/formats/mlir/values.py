"""Attributes and types, parsed from text whose aliases are already expanded.

A number, flag, string, list or dictionary becomes the Python value, and `2x4` becomes a list.
"""

import re
import struct
from array import array
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ttrt.formats.mlir.scanner import STRING, Scanner, token

NAME = rf"[\w$.-]++|{STRING}"
DYNAMIC = -1
"""In a shape, a size that is unknown until the program runs."""

_KEY = token(rf"({NAME})")
_ENTRY = token(rf"([\w.]++|{STRING})\s*+=")
_HEAD = token(r"([#!]?[A-Za-z_][\w$.]*+)")
_STRING = token(f"({STRING})")
_SYMBOL = token(rf"@({NAME})(?:::@(?:{NAME}))*+")
_SIZES = token(r"(\d{1,18}+(?:x\d{1,18}+)++)(?!\w|\s*+:)")
_NUMBER = token(
    r"(-?0x[0-9A-Fa-f]{1,32}+|[-+]?\d{1,40}+(?:\.\d*+(?:[eE][-+]?\d++)?)?)(?!\w)(?:\s*+:\s*+(\w++))?"
)
_SIZE = token(r"(\d{1,18}+|[?*])\s*+x")
_ARRAY = token(r"<\s*+\w++\s*+(?::|(?=>))")
_MNEMONIC = re.compile(r"\s*+([\w.]++)")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t"}
_SHAPED = ("tensor", "memref", "vector")


class Word(str):
    """A bare keyword, such as `f32` or `row_major`."""


class Symbol(str):
    """The name in `@name`."""


class ShapedType(NamedTuple):
    kind: str  # "tensor", "memref" or "vector".
    shape: tuple[int, ...]
    element: Any
    extras: tuple[Any, ...]  # A tensor's encoding, or a memref's layout and memory space.


class FunctionType(NamedTuple):
    inputs: list[Any]
    results: list[Any]


class Dense(NamedTuple):
    """The elements of a constant, as text. It is None if they were left out of the file."""

    text: str | None
    type: Any


@dataclass(frozen=True)
class Attribute:
    """A dialect's attribute or type, `name<text>`. Its text is parsed only if it is asked for."""

    name: str  # As in "#ttnn.layout" or "!llvm.ptr", and empty for a bare `<...>`.
    text: str
    cursor: Callable[[], "Cursor"] = field(compare=False, repr=False)

    @property
    def items(self) -> list[Any]:
        """The parameters that have no key."""
        return self._parameters[0]

    @property
    def entries(self) -> dict[str, Any]:
        return self._parameters[1]

    @cached_property
    def _parameters(self) -> tuple[list[Any], dict[str, Any]]:
        return self.cursor().parameters()

    def __repr__(self) -> str:
        return f"{self.name}<{self.text}>" if self.text else self.name or "<>"


def unquoted(name: str) -> str:
    if not name.startswith('"'):
        return name
    if "\\" not in name:
        return name[1:-1]
    return _ESCAPE.sub(_unescaped, name[1:-1].encode(errors="replace")).decode(errors="replace")


def _unescaped(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 16)]) if len(code) == 2 else _ESCAPED.get(code, code)


def number(digits: str, type: str | None) -> int | float:
    """The value of a literal. In a float type, a hexadecimal one gives the bits."""
    if "." in digits:
        return array("f", [float(digits)])[0] if type == "f32" else float(digits)
    if "x" not in digits:
        return int(digits)
    bits = int(digits, 16)
    code, shift = _FLOAT_BITS.get(type or "", ("", 0))
    if not code or not 0 <= bits << shift < 256 ** struct.calcsize(code):
        return bits
    return float(struct.unpack(code, (bits << shift).to_bytes(struct.calcsize(code), "little"))[0])


_FLOAT_BITS = {"bf16": ("<f", 16), "f16": ("<e", 0), "f32": ("<f", 0), "f64": ("<d", 0)}


@dataclass
class Context:
    """What the cursors of one file share."""

    resources: Mapping[str, str] = field(default_factory=dict)  # Hexadecimal digits, by name.
    shaped_types: dict[str, ShapedType] = field(default_factory=dict)  # By their text.


class Cursor(Scanner):
    def __init__(
        self, text: str, place: Callable[[int], str], context: Context, depth: int = 0
    ) -> None:
        super().__init__(text, place)
        self._context, self._depth = context, depth

    def value(self) -> Any:
        """The next attribute or type."""
        self._depth += 1
        self.require_depth(self._depth)
        value = self._value()
        self._depth -= 1
        return value

    type = value

    def whole(self) -> Any:
        """The one value that makes up the text."""
        value = self.value()
        if self.peek():
            raise self.expected("nothing more")
        return value

    def parameters(self) -> tuple[list[Any], dict[str, Any]]:
        """The text as a dialect's list of `value` and `key = value`."""
        items, entries = [], {}
        while self.peek():
            if key := self.match(_ENTRY):
                entries[unquoted(key[1])] = self._parameter()
            else:
                items.append(self._parameter())
            if self.peek():
                self.expect(",")
        return items, entries

    def _parameter(self) -> Any:
        mark, start = self.peek(), self.position
        if mark in (",", ""):  # A list of no sizes.
            return []
        if mark == "(":
            self.group()
            if self.peek() == "[":
                self.group()
            if self.take("->") and self.peek() == "(":  # An affine map, which nothing reads.
                self.group()
                return Word(self.text[start : self.position])
            self.position = start
        return self.value()

    def _value(self) -> Any:
        mark = self.peek()
        if mark == "<":
            return self._attribute("")
        if mark in ("[", "(", "{"):
            self.position += 1
            return self._dictionary() if mark == "{" else self._sequence(mark)
        if head := self.match(_HEAD):
            return self._named(head[1])
        if sizes := self.match(_SIZES):
            return [int(size) for size in sizes[1].split("x")]
        if literal := self.match(_NUMBER):
            return number(literal[1], literal[2])
        if symbol := self.match(_SYMBOL):
            return Symbol(unquoted(symbol[1]))
        return unquoted(self.require(_STRING, "an attribute or a type")[1])

    def _dictionary(self) -> dict[str, Any]:
        entries = {}
        for _ in self.each("}"):
            key = unquoted(self.require(_KEY, "an attribute's name")[1])
            if key in entries:
                raise self.error(f"the attribute {key!r:.60} is given twice")
            entries[key] = self.value() if self.take("=") else True
        return entries

    def _sequence(self, opener: str) -> list[Any] | FunctionType:
        items = [self.value() for _ in self.each("]" if opener == "[" else ")")]
        if opener == "[" or not self.take("->"):
            return items
        results = self.value()
        return FunctionType(items, results if isinstance(results, list) else [results])

    def _named(self, name: str) -> Any:
        if name == "loc" and self.text.startswith("(", self.position):
            return Word(f"loc({self.group()})")
        if not self.text.startswith("<", self.position):
            if name[0] in "#!":
                return Attribute(name, "", self._inner("", self.position))
            return {"true": True, "false": False}.get(name, Word(name))
        if name in _SHAPED:
            return self._shaped(name)
        if name == "array" and self.match(_ARRAY):
            return [self.value() for _ in self.each(">")]
        if name in ("dense", "dense_resource", "sparse"):
            return self._elements(name)
        return self._attribute(name)

    def _attribute(self, name: str) -> Attribute:
        start, text = self.position + 1, self.group()
        # `#dialect<kind text>` is another spelling of `#dialect.kind<text>`.
        if name[:1] in ("#", "!") and "." not in name and (kind := _MNEMONIC.match(text)):
            name, start, text = f"{name}.{kind[1]}", start + kind.end(), text[kind.end() :]
        return Attribute(name, text.strip(), self._inner(text, start))

    def _inner(self, text: str, start: int) -> Callable[[], "Cursor"]:
        place, context, depth = self.place, self._context, self._depth
        return lambda: Cursor(text, lambda at: place(start + at), context, depth)

    def _shaped(self, kind: str) -> ShapedType:
        start, text = self.position + 1, self.group()
        known = self._context.shaped_types
        if kind + text not in known:
            inner, shape = self._inner(text, start)(), []
            while size := inner.match(_SIZE):
                shape.append(int(size[1]) if size[1].isdecimal() else DYNAMIC)
            parts = [inner.value()]
            while inner.peek():
                inner.expect(",")
                parts.append(inner.value())
            known[kind + text] = ShapedType(kind, tuple(shape), parts[0], tuple(parts[1:]))
        return known[kind + text]

    def _elements(self, form: str) -> Dense | Attribute:
        elements = self._attribute(form)
        self.expect(":")
        type = self.value()
        if form == "dense_resource":
            return Dense(self._context.resources.get(unquoted(elements.text)), type)
        return Dense(elements.text, type) if form == "dense" else elements
