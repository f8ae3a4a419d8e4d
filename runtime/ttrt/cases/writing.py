"""Write the files of a new saved case."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ttrt.cases.layout import EXPECTED, INPUTS, SOURCE, beside
from ttrt.errors import Error
from ttrt.files import PathLike, write_file
from ttrt.formats.tensors.files import write_tensors
from ttrt.formats.tensors.keys import numbered
from ttrt.tensor.shards import Shard, joined


class CaseContents(NamedTuple):
    """Each tensor is a shard for each device, or one for all."""

    binary: bytes
    inputs: Sequence[Sequence[Shard]]
    expected: Sequence[Sequence[Shard]]
    tolerance: float | None = None
    source: str | None = None


def case_files(name: PathLike) -> list[Path]:
    """The binary, inputs, expected outputs and source of the case `name`, or `name.ttnn`."""
    stem = os.fspath(name).removesuffix(".ttnn")
    if os.path.basename(stem) in ("", ".", ".."):
        raise Error(f"{name} is a folder; give the case a name in it, such as {Path(stem, 'case')}")
    binary = Path(f"{stem}.ttnn")
    return [binary, *(beside(binary, ending) for ending in (INPUTS, EXPECTED, SOURCE))]


def write_case(name: PathLike, contents: CaseContents) -> Path:
    """Returns the binary's path. It is written last, so a suite never finds half a new case."""
    binary, inputs, expected, source = case_files(name)
    metadata = None if contents.tolerance is None else {"tolerance": repr(contents.tolerance)}
    write_tensors(inputs, numbered("input", list(map(joined, contents.inputs))))
    write_tensors(expected, numbered("output", list(map(joined, contents.expected))), metadata)
    if contents.source is not None:
        write_file(source, contents.source)
    write_file(binary, contents.binary)
    return binary
