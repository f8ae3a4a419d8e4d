"""Parse the MLIR text that the compiler stores beside each op. Time is linear in its length."""

import re
import struct
from functools import lru_cache
from typing import Any, NamedTuple

from ttrt.errors import Error
from ttrt.ir.types import DType, Layout, Shape

ELEMENT_TYPES = {
    "f32": DType.FLOAT32,
    "bf16": DType.BFLOAT16,
    "bfp_bf8": DType.BFLOAT8_B,
    "bfp_bf4": DType.BFLOAT4_B,
    "ui32": DType.UINT32,
    "ui16": DType.UINT16,
    "ui8": DType.UINT8,
    "si32": DType.INT32,
    "u32": DType.UINT32,
    "u16": DType.UINT16,
    "u8": DType.UINT8,
    "i32": DType.INT32,
}
CALLEE_ATTRIBUTES = {
    "allocate_slots_callee": "allocate_slots_program_id",
    "body_program": "body_program_id",
    "branch_programs": "branch_program_ids",
    "condition_program": "condition_program_id",
    "capture_callee": "capture_program_id",
    "execute_callee": "execute_program_id",
}
_MAX_NESTING = 16

_HEAD = re.compile(r'\s*+(?:(%[^="]*+)=\s*+)?"?([\w.]++)"?')
_VALUE_NAME = re.compile(r"%[\w.$-]++(?:[#:]\d{1,4}+)?")
_CALLEE = re.compile(r'@"?([^"(,\s]++)')
_PUNCTUATION = re.compile(r'"(?:[^"\\]|\\.)*+"?|->|[<>(){}\[\],]', re.DOTALL)
_TYPE_START = re.compile(r"(?=tensor<|!ttnn\.)")
_TENSOR = re.compile(r"tensor<((?:\d{1,18}+x)*+)(?:!ttcore\.tile<32x32, )?(\w*+)")
_STORED = re.compile(r"memref<(?:\d++x)*+(!ttcore\.tile<32x32, )?(\w++)")
_NUMBER = re.compile(r"(0x[0-9A-Fa-f]{1,16}|-?\d{1,40}(?:\.\d*+(?:[eE][-+]?\d++)?)?)(?: : (\w++))?")
_SIZES = re.compile(r"\d{1,18}+(?:x\d{1,18}+)++")
_WRAPPER = re.compile(r"(?:#[\w.]++|array)?[<\[](?:\w++: )?(.*)[>\]]", re.DOTALL)
_ENTRY = re.compile(r"([\w.]++) = (.*)", re.DOTALL)


class StatedType(NamedTuple):
    """What the text says of a tensor. None stands for what it leaves open."""

    shape: Shape
    dtype: DType | None
    layout: Layout | None
    on_device: bool | None


class OpText(NamedTuple):
    name: str
    callee: str | None
    attributes: dict[str, Any]
    operands: list[tuple[str, StatedType]]  # Tensors only, by SSA name.
    results: list[tuple[str, StatedType]]


def stated_name(text: str) -> str | None:
    """The name of the op in `text`, as the catalog spells it."""
    head = _HEAD.match(text)
    if head is None:
        return None
    name = head[2].rpartition(".")[2]
    return "cpu" if name == "call" and "ttir.cpu_hoist_call" in text else name


def parse_op(text: str) -> OpText:
    head, name = _HEAD.match(text), stated_name(text)
    body, colon, signature = text.partition(" loc(")[0].rpartition(" : (")
    if head is None or name is None or not colon:
        raise Error("its debug text is not an MLIR op")
    arguments, _, attributes = body[head.end() :].partition(")")
    operands = _VALUE_NAME.findall(arguments)
    results = _result_names(head[1] or "")
    types = _types(signature)
    if len(types) != len(operands) + len(results):
        raise Error("its debug text does not give a type for each value")
    callee = _CALLEE.search(arguments)
    typed = list(zip(operands + results, types, strict=True))
    return OpText(
        name,
        callee[1] if callee else None,
        _attributes(attributes),
        [(value, type) for value, type in typed[: len(operands)] if type],
        [(value, type) for value, type in typed[len(operands) :] if type],
    )


def _result_names(text: str) -> list[str]:
    """`%a, %b:2` defines %a, %b#0 and %b#1."""
    names: list[str] = []
    for definition in _VALUE_NAME.findall(text):
        name, _, count = definition.partition(":")
        if names and count:
            raise Error("its debug text mixes ways of naming results")
        names += [f"{name}#{index}" for index in range(int(count))] if count else [name]
    return names


@lru_cache(maxsize=1024)
def _types(signature: str) -> list[StatedType | None]:
    return [_type(text) for text in _TYPE_START.split(signature)[1:]]


def _type(text: str) -> StatedType | None:
    tensor = _TENSOR.match(text)
    if tensor is None:
        return None
    shape = tuple(map(int, tensor[1].split("x")[:-1]))
    if stored := _STORED.search(text):
        layout = Layout.TILE if stored[1] else Layout.ROW_MAJOR
        return StatedType(shape, ELEMENT_TYPES.get(stored[2]), layout, "system_memory" not in text)
    return StatedType(shape, ELEMENT_TYPES.get(tensor[2]), None, None)


def _split(text: str) -> list[str]:
    """The parts of `text` between its outermost commas."""
    parts, start, depth = [], 0, 0
    for mark in _PUNCTUATION.finditer(text):
        if mark[0] == "," and depth == 0:
            parts.append(text[start : mark.start()].strip())
            start = mark.end()
        depth += (mark[0] in "<({[") - (mark[0] in ">)}]")
    return [*parts, text[start:].strip()] if text.strip() else []


@lru_cache(maxsize=1024)
def _attributes(text: str) -> dict[str, Any]:
    """Both groups of `<{a = 1}> {b}`. An attribute with no value is true."""
    groups = text.strip().replace("}> {", ", ").removeprefix("<").removesuffix(">")
    entries = (entry.partition(" = ") for entry in _split(groups[1:-1]))
    return {name: _value(value, 0) if equals else True for name, equals, value in entries}


def _value(text: str, depth: int) -> Any:
    """A number, flag, word, list or dict; anything else stays text."""
    if depth > _MAX_NESTING:
        raise Error("an attribute in its debug text nests too deep")
    if text in ("true", "false"):
        return text == "true"
    if number := _NUMBER.fullmatch(text):
        return _number(number[1], number[2] or "")
    if _SIZES.fullmatch(text):
        return [int(size) for size in text.split("x")]
    if wrapper := _WRAPPER.fullmatch(text):
        inner = "" if re.fullmatch(r"array<\w+>", text) else wrapper[1]
        if text.startswith("#ttnn<"):  # The attribute's kind comes first, as a word.
            inner = inner.partition(" ")[2]
        parts = _split(inner)
        entries = [entry for entry in map(_ENTRY.fullmatch, parts) if entry]
        if entries:
            return {entry[1]: _value(entry[2], depth + 1) for entry in entries}
        values = [_value(part, depth + 1) for part in parts]
        return values[0] if len(values) == 1 and text[0] in "#<" else values
    return text.strip('"')


def _number(digits: str, type: str) -> int | float:
    if not digits.startswith("0x"):
        return float(digits) if "." in digits else int(digits)
    bits = int(digits, 16)
    width = {"bf16": 16, "f32": 32, "f64": 64}.get(type)
    if width is None or bits >> width:
        return bits
    data = (bits << (64 - width)).to_bytes(8, "big")
    return float(struct.unpack_from(">d" if width == 64 else ">f", data)[0])
