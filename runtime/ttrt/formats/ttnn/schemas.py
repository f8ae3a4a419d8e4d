"""Our own schemas, compiled from schema/."""

from functools import cache
from pathlib import Path

from ttrt.formats.flatbuffers.bfbs import parse_schema
from ttrt.formats.flatbuffers.schema import Schema

UPSTREAM_COMMIT = "19c86fca45ae"
SCHEMA_HASH = f"ttrt-{UPSTREAM_COMMIT}"
"""What our binaries carry as their `schema_hash`. It names the wire layout, so it never changes."""


@cache
def binary_schema() -> Schema:
    """Our schema of `.ttnn` files."""
    return parse_schema(Path(__file__).with_name("binary.bfbs").read_bytes())


@cache
def system_schema() -> Schema:
    """Our schema of `.ttsys` files."""
    return parse_schema(Path(__file__).with_name("system_root.bfbs").read_bytes())
