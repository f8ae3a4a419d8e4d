"""From a file to a verified `Binary`."""

import codecs
import os
import stat
from pathlib import Path

from ttrt import limits
from ttrt.errors import Error, UnsupportedError, abridged, located
from ttrt.files import PathLike
from ttrt.formats.flatbuffers.reader import DamagedError, Reader
from ttrt.formats.flatbuffers.schema import Record, Scalar, Schema, Table, Vector
from ttrt.formats.mlir.op_text import stated_name
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.lifting import Lifter, blank_ops
from ttrt.formats.ttnn.recovery import Recovery
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.gc_pause import gc_paused
from ttrt.ir.program import Binary, Program
from ttrt.ir.verify import verify

UPSTREAM_COMMIT = "19c86fca45ae"
SCHEMA_HASH = f"ttrt-{UPSTREAM_COMMIT}"
"""What our binaries carry as their `schema_hash`. It names the wire layout, so it never changes."""

_OTHER_IDENTIFIERS = {
    b"TTM0": "a TTMetal binary (.ttm), which ttrt does not run; compile for the TTNN backend",
    b"TTSY": "a system descriptor (.ttsys), not a program",
}


def load(source: PathLike | bytes, schema: PathLike | None = None) -> Binary:
    """Read and verify a `.ttnn` file, or its bytes.

    `schema` is a tt-mlir checkout or a `.bfbs` file, with which to read the binary exactly.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "<bytes>", bytearray(source)
    elif isinstance(source, str | os.PathLike):
        name, data = os.fspath(source), read_flatbuffer(source)
    else:
        raise Error(f"load takes a path or bytes, not {type(source).__name__}")
    exact = None
    if schema is not None:
        from ttrt.formats.ttnn.checkout import load_schema  # Slow to import, and seldom needed.

        exact = load_schema(schema)
    with located(name), gc_paused():
        _require_ttnn(data)
        try:
            binary = _decode(name, data, exact)
        except DamagedError as error:
            raise Error(f"the file is damaged: {error}. Copy or compile it again") from error
        verify(binary.programs)
    return binary


def read_flatbuffer(path: PathLike) -> bytearray:
    with located(os.fspath(path)):
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Error("this is not a regular file")
        if status.st_size > limits.FILE_BYTES:
            raise Error(f"it has {status.st_size:,} bytes, and the limit is 2 GiB")
        data = bytearray(status.st_size)
        with Path(path).open("rb") as file:
            file.readinto(data)
        return data


def _require_ttnn(data: bytearray) -> None:
    identifier, opening = bytes(data[8:12]), data[:4096]
    if identifier == b"TTNN":
        return
    if not data:
        raise Error("the file is empty; compile it again")
    if identifier in _OTHER_IDENTIFIERS:
        raise Error(f"this is {_OTHER_IDENTIFIERS[identifier]}")
    if opening.startswith(b"version https://git-lfs"):
        raise Error("this is a Git LFS pointer; fetch the binary with `git lfs pull`")
    if opening.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        raise Error("this is JSON; turn it into a binary with `ttrt build`")
    if any(mark in opening for mark in (b"module", b"func.func", b"#ttnn", b"#ttcore", b"#loc")):
        raise Error("this is MLIR text; compile it with `ttmlir-translate --ttnn-to-flatbuffer`")
    raise Error("this is not a .ttnn binary: it lacks the identifier TTNN")


def _decode(name: str, data: bytearray, schema: Schema | None) -> Binary:
    if schema is not None:
        try:
            _outline(data, schema)
            return _decode_exactly(name, data, schema)
        except (LookupError, TypeError, AttributeError) as error:
            raise Error(f"the schema is too far from tt-mlir's to use ({error!r})") from error
    header = _outline(data, binary_schema())
    commit = header["ttmlir_git_hash"] or ""
    if header["schema_hash"] == SCHEMA_HASH or commit.startswith(UPSTREAM_COMMIT):
        return _decode_exactly(name, data, binary_schema())
    return _recover(name, data, abridged(header["schema_hash"] or "none", 15), commit)


def _outline(data: bytearray, schema: Schema) -> Record:
    """The binary's hashes. Its ops are counted without reading them, to refuse too many at once."""
    operations = schema.tables["Program"].fields["operations"]._replace(type=Vector(Scalar("I")))
    programs = Vector(Table("Program", {"operations": operations}))
    fields = {name: schema.root.fields[name] for name in ("schema_hash", "ttmlir_git_hash")}
    fields["programs"] = schema.root.fields["programs"]._replace(type=programs)
    root = Reader(data).root(Table(schema.root.name, fields))
    if not root["programs"]:
        raise Error("it holds no programs")
    if sum(len(program["operations"] or ()) for program in root["programs"]) > limits.OPS:
        raise Error(f"it is past the limit of {limits.OPS:,} ops")
    return root


def _recover(name: str, data: bytearray, foreign: str, commit: str) -> Binary:
    ours = binary_schema()
    which = "of its compiler" if commit in ("", "unknown") else f"at {abridged(commit, 43)}"
    advice = f"pass --schema with a tt-mlir checkout {which}"
    try:
        reader = Reader(data, deferred=ours.unions["OpType"])
        root = reader.root(ours.root)
        _require_own_text(root, len(data))
        programs = Recovery(reader, root, advice).programs()
    except UnsupportedError:
        raise
    except Error as error:
        raise Error(
            f"{error}. The binary has another schema ({foreign}), and unless it is damaged, "
            f"needs that schema to be read safely: {advice}"
        ) from error
    root = {**root, "programs": [program.record for program in programs]}
    notice = f"another schema ({foreign}): ops were identified and checked by their debug text"
    return Binary(name, tuple(programs), root, ours, data, notice)


def _require_own_text(root: Record, size: int) -> None:
    """The reader lets programs share a long string cheaply, but ops parse theirs at each use."""
    operations = (each for program in root["programs"] for each in program["operations"] or ())
    text = sum(len(each["debug_info"] or "") + len(each["loc_info"] or "") for each in operations)
    if text > limits.VALUES_PER_BYTE * size:
        raise Error("its ops share text, which expands to far more than the file holds")


def _decode_exactly(name: str, data: bytearray, schema: Schema) -> Binary:
    root = Reader(data).root(schema.root)
    _require_own_text(root, len(data))
    lifter = Lifter(schema)
    programs = []
    for index, record in enumerate(root["programs"]):
        ops = blank_ops(index, record)
        for op, operation in zip(ops, record["operations"] or (), strict=True):
            with located(op):
                lifter.exact_op(op, operation)
        programs.append(lifter.program(index, record, ops))
        if schema is not binary_schema():
            _require_stated_names(programs[-1])
    return Binary(name, tuple(programs), root, schema, data)


def _require_stated_names(program: Program) -> None:
    """Catch a schema from the wrong commit, where there is text to tell by."""
    for op in program.ops:
        stated = stated_name(op.text)
        if stated != op.name and stated in catalog.op_tables():
            raise Error(f"{op} is {stated} by its text, so the schema is not this binary's")
