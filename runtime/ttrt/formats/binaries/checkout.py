"""Schemas that the user supplies: a compiled one, or a tt-mlir checkout to compile."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike, write_file
from ttrt.formats.flatbuffers.bfbs import parse_schema
from ttrt.formats.flatbuffers.schema import Schema

_ROOTS = ("include/ttmlir/Target/TTNN/binary.fbs", "binary.fbs")


def load_schema(source: PathLike) -> Schema:
    path = Path(source)
    with located(f"schema {path}"):
        schema = parse_schema(_compile(path) if path.is_dir() else path.read_bytes())
        if schema.identifier != b"TTNN" or "OpType" not in schema.unions:
            raise Error("this is not the schema of .ttnn files; compile TTNN/binary.fbs")
        return schema


def _compile(checkout: Path) -> bytes:
    root = next((checkout / name for name in _ROOTS if (checkout / name).is_file()), None)
    if root is None:
        raise Error(f"this is not a tt-mlir checkout: it has no {_ROOTS[0]}")
    includes = checkout if root.parent == checkout else checkout / "include"
    digest = hashlib.sha256()
    for file in sorted(includes.rglob("*.fbs")):
        digest.update(bytes(file.relative_to(includes)) + b"\0" + file.read_bytes())
    cached = user_cache_path("ttrt") / f"{digest.hexdigest()}.bfbs"
    if not cached.is_file():
        write_file(cached, _flatc(root, includes))
    return cached.read_bytes()


def _flatc(root: Path, includes: Path) -> bytes:
    if shutil.which("flatc") is None:
        raise Error(
            "compiling a checkout needs flatc. Install it with `apt install flatbuffers-compiler`, "
            "`conda install -c conda-forge flatbuffers` or `brew install flatbuffers`"
        )
    with tempfile.TemporaryDirectory() as out:
        command = ["flatc", "-b", "--schema", "-o", out, "-I", includes.resolve(), root.resolve()]
        run = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
        if run.returncode:
            raise Error(f"flatc failed: {abridged((run.stderr or run.stdout).strip(), 400)}")
        return Path(out, "binary.bfbs").read_bytes()
