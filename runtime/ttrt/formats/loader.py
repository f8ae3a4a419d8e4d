"""From a file to a verified `Binary`, or to the dumps of MLIR that it holds."""

import gzip
import io
import json
import os
import pkgutil
import stat
import zlib
from pathlib import Path

from ttrt import limits
from ttrt.errors import Error, located
from ttrt.files import PathLike
from ttrt.formats.binaries.reading import read_binary
from ttrt.formats.flatbuffers.reader import DamagedError
from ttrt.formats.mlir import bounds, signatures
from ttrt.formats.mlir.dumps import Dump, choose, find_dumps, notice, placed
from ttrt.formats.mlir.parser import parse_module
from ttrt.formats.mlir.programs import dumps, read_programs
from ttrt.formats.mlir.stages import STABLEHLO, TTIR, TTNN, VHLO
from ttrt.formats.ttnn.presharded import localize
from ttrt.gc_pause import gc_paused
from ttrt.ir.program import Binary
from ttrt.ir.verify import verify

_OTHER_IDENTIFIERS = {
    b"TTM0": "a TTMetal binary (.ttm), which ttrt does not run; compile for the TTNN backend",
    b"TTSY": "a system descriptor (.ttsys), not a program",
}
_OPENING_BYTES, _HEADER_BYTES = 2**20, 64


class NoProgramError(Error):
    """The file is neither a binary nor MLIR."""


def load(
    source: PathLike | bytes, schema: PathLike | None = None, *, stage: str | None = None
) -> Binary:
    """Read and verify a `.ttnn` file or MLIR text of any stage, or the bytes of either.

    `schema` is a tt-mlir checkout or a `.bfbs` file, with which to read a binary exactly. `stage`
    chooses among the dumps of a log: by stage, name, number or pass.
    """
    name, data = _contents(source)
    exact = None
    if schema is not None:
        from ttrt.formats.binaries.checkout import load_schema  # Slow to import, and seldom needed.

        exact = load_schema(schema)
    with located(name), gc_paused():
        try:
            if is_flatbuffer(data):
                binary = read_binary(name, data, exact)
            else:
                binary = _read_text(name, data, stage)
        except DamagedError as error:
            raise Error(f"the file is damaged: {error}. Copy or compile it again") from error
        localize(binary.programs)
        verify(binary.programs)
    binary.data = data
    return binary


def read_dumps(source: PathLike | bytes) -> list[Dump]:
    """The dumps in a file of MLIR or a log, in order. There is at least one."""
    name, data = _contents(source)
    with located(name):
        return _dumps(data)


def _contents(source: PathLike | bytes) -> tuple[str, bytearray]:
    if isinstance(source, bytes | bytearray | memoryview):
        name, data = "<bytes>", bytearray(source)
    elif isinstance(source, str | os.PathLike):
        name, data = os.fspath(source), read_flatbuffer(source)
    else:
        raise Error(f"load takes a path or bytes, not {type(source).__name__}")
    with located(name):
        return name, _gunzipped(data) if data.startswith(b"\x1f\x8b\x08") else data


def _gunzipped(data: bytearray) -> bytearray:
    whole = bytearray()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while part := file.read(_OPENING_BYTES):
                whole += part
                if len(whole) > bounds.CHARACTERS:
                    raise Error(f"it unpacks to more than the limit of {bounds.CHARACTERS:,} bytes")
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise Error(f"its gzip data is damaged or cut off ({error}); copy it again") from None
    return whole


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


def is_flatbuffer(data: bytes | bytearray) -> bool:
    """Text may spell the identifier too, but has no zero in place of a size and an offset."""
    return data[8:12] == b"TTNN" and 0 in data[:8]


def is_json(data: bytes | bytearray) -> bool:
    """One document, and not a log that begins with a line of JSON."""
    first, _, rest = _decoded(data[:_OPENING_BYTES]).strip().partition("\n")
    return first.startswith("{") and not (rest and first.count("{") == first.count("}"))


def _decoded(data: bytes | bytearray) -> str:
    """As UTF-8, or UTF-16 as PowerShell saves it, with any byte order mark and line ends."""
    text = data.decode(json.detect_encoding(bytes(data[:4])), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_text(name: str, data: bytearray, wanted: str | None) -> Binary:
    every = _dumps(data)
    taken = choose(every, wanted)
    stage = taken[0].stage or TTIR
    if stage in (VHLO, STABLEHLO):  # An extra reads these, and only it needs JAX.
        binary: Binary = pkgutil.resolve_name("ttrt.stablehlo.binary:read")(name, taken)
    elif stage in (TTIR, TTNN):
        binary = _read_dialect(name, placed(taken), stage)
    else:
        raise Error(f"this is {stage} text, which ttrt does not run; use a dump of TTIR or TTNN")
    binary.stage = stage
    binary.notice = "; ".join(filter(None, (notice(every, taken), binary.notice))) or None
    return binary


def _read_dialect(name: str, text: str, stage: str) -> Binary:
    module = parse_module(text)
    if not module.operations:
        raise Error("it has no module after its aliases, so it may be cut off")
    system, found = signatures.system(module), dumps(module, stage)
    if stage == TTNN:
        programs = read_programs(found, system)
    else:
        from ttrt.formats.ttir.functions import read_ttir  # Slow to import.

        programs = read_ttir(found)
    binary = Binary(name, tuple(programs), system, text)
    binary.host_functions = signatures.host_functions(module, text, programs)
    return binary


def _dumps(data: bytearray) -> list[Dump]:
    identifier = bytes(data[8:12])
    if not data:
        raise NoProgramError("the file is empty; compile it again")
    if identifier in _OTHER_IDENTIFIERS:
        raise Error(f"this is {_OTHER_IDENTIFIERS[identifier]}")
    if data.startswith(b"version https://git-lfs"):
        raise Error("this is a Git LFS pointer; fetch the file with `git lfs pull`")
    if data.startswith(b"ML\xefR"):
        raise Error("this is MLIR bytecode; print it as text with `ttmlir-opt`")
    if is_json(data):
        raise Error("this is JSON; turn it into a binary with `ttrt build`")
    if is_flatbuffer(data):
        raise Error("this is a .ttnn binary, and not MLIR text")
    text = _decoded(data)
    # A damaged binary may hold a module, but has zeros in its header.
    if "\0" in text[:_HEADER_BYTES] or not (found := find_dumps(text)):
        raise NoProgramError(
            "this is not a .ttnn binary, which has the identifier TTNN, nor MLIR text"
        )
    return found
