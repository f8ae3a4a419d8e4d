"""One-op programs and ttnn's verdicts on them, as JSON. This module needs no ttnn."""

import json
import lzma
from dataclasses import dataclass, field
from pathlib import Path

from ttrt import Builder
from ttrt.ir.types import DType, Layout, MemoryConfig, TensorType

MESHES = {"n150": (1, 1), "p150": (1, 1), "n300": (1, 2)}


@dataclass
class Case:
    """`fields` holds a `TensorType` for each operand."""

    system: str
    op: str
    fields: dict
    results: list[TensorType]
    refusal: str | None = None
    """What ttnn said, if it refused."""
    gives: list[TensorType] = field(default_factory=list)
    """The results that ttnn returned, if it did not."""
    events: list[list] = field(default_factory=list)
    """What it did: a kernel's name, or a region and the bytes a bank that it took or gave back."""

    def builder(self) -> Builder:
        b = Builder(MESHES[self.system], self.system)
        b.output(*b.add(self.op, out=self.results, location=self.op, **declared(b, self.fields)))
        return b

    def to_json(self) -> str:
        return json.dumps(vars(self), default=_encode_type, separators=(",", ":"))

    @classmethod
    def from_json(cls, line: str) -> "Case":
        return cls(**json.loads(line, object_hook=_decode_type))


def declared(b: Builder, fields: dict) -> dict:
    """`fields`, with an input of `b` in place of each type."""

    def declare(value):
        if isinstance(value, TensorType):
            return b.input(value.shape, value.dtype, value.layout, value.memory or "host")
        return [declare(item) for item in value] if isinstance(value, list) else value

    return {name: declare(value) for name, value in fields.items()}


def read_cases(path: Path) -> list[Case]:
    with lzma.open(path, "rt") as lines:
        return [Case.from_json(line) for line in lines]


def write_cases(path: Path, cases: list[Case]) -> None:
    path.write_bytes(lzma.compress("".join(f"{case.to_json()}\n" for case in cases).encode()))


def _encode_type(type: TensorType) -> dict:
    names = "buffer", "layout", "shard_shape", "cores", "ranges", "column_major"
    memory = type.memory and [getattr(type.memory, name) for name in names]
    return {"tensor": [type.shape, type.dtype, type.layout, memory]}


def _decode_type(record: dict):
    if "tensor" not in record:
        return record
    shape, dtype, layout, memory = record["tensor"]
    if memory:
        *common, ranges, column_major = memory
        memory = MemoryConfig(*common, ranges=ranges, column_major=column_major)
    return TensorType(tuple(shape), DType(dtype), Layout(layout), memory)
