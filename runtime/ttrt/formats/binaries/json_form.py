"""A binary as JSON, in the form that `flatc` prints, and back."""

import json
import math
from typing import Any

from ttrt.errors import Error
from ttrt.formats.binaries.writing import encode_as_ours
from ttrt.formats.flatbuffers.schema import Schema
from ttrt.formats.flatbuffers.writer import encode


def plain(value: Any) -> Any:
    """A decoded record as data that strict JSON can hold."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items() if not _is_absent(name, item)}
    if isinstance(value, memoryview | bytes):
        return list(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value


def _is_absent(name: str, value: Any) -> bool:
    return value is None or (name.endswith("_type") and value == "NONE")


def to_json(record: Any) -> str:
    return json.dumps(plain(record), indent=2)


def from_json(text: bytes, schema: Schema | None = None) -> bytes:
    """The binary that `text` describes: in `schema`, or else in ours and marked as ours."""
    try:
        root = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Error(f"this is not valid JSON: {error}") from error
    if not isinstance(root, dict):
        raise Error("this JSON is not a binary; write one with `ttrt read --json`")
    return encode_as_ours(root) if schema is None else encode(schema, root)
