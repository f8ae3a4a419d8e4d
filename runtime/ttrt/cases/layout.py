"""The files of a saved case, which lie beside its binary. No torch."""

import json
import os
from pathlib import Path

from ttrt.cases.results import FileResult, Status
from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike

INPUTS, EXPECTED, XFAIL = ".inputs.safetensors", ".expected.safetensors", ".xfail"
SOURCE = ".stablehlo.mlir"


def beside(binary: PathLike, ending: str) -> Path:
    """A case's file. One that is already there may have its ending in capitals."""
    path = Path(binary)
    kind, _, extension = ending.rpartition(".")
    spellings = ending, ending.upper(), f"{kind}.{extension.upper()}"
    files = [path.parent / (path.stem + spelling) for spelling in spellings]
    return next(filter(os.path.lexists, files), files[0])


def is_present(path: Path) -> bool:
    """A broken link is present, and a file that cannot be looked at is an error."""
    with located(path):
        try:
            os.lstat(path)
        except FileNotFoundError:
            return False
    return True


def failure_reason(binary: PathLike) -> str | None:
    """Why the case is expected to fail, if it is."""
    path = beside(binary, XFAIL)
    if not is_present(path):
        return None
    with located(path):
        data = path.read_bytes() if path.is_file() else b""
        reason = data.decode(json.detect_encoding(data), "replace")
        if not reason.strip():
            raise Error("it must be a text file that says why the case fails")
    return abridged(" ".join(reason.split()), 500)


def as_expected(result: FileResult) -> FileResult:
    """Apply the case's `.xfail` file, if it has one: a failure is then fine, and a pass is not."""
    try:
        reason = failure_reason(result.path)
    except Error as error:
        return FileResult(result.path, Status.ERROR, [str(error)], result.seconds)
    if reason is None:
        return result
    if result.passed:
        advice = f"it passes now, so delete {beside(result.path, XFAIL)}, which says: {reason}"
        return FileResult(result.path, Status.ERROR, [advice], result.seconds)
    return FileResult(result.path, Status.XFAIL, [reason, *result.messages], result.seconds)
