"""The stages that an export folder or a log holds, in the compiler's order."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike
from ttrt.formats.loader import load, read_dumps
from ttrt.formats.mlir.dumps import Dump
from ttrt.ir.program import Binary

# The names that tt-xla gives its files. More may follow in one, such as the model and the time.
_EXPORTED = (
    *("vhlo", "shlo", "shlo_frontend", "shlo_compiler", "shlo_set_mesh_attr"),
    *("shlo_compiler_cleaned", "ttir", "ttnn", "ttnn_runtime", "fb"),
)
_TIME = re.compile(r"_(\d{10,})\.")
_SUFFIXES = (".mlir", ".ttnn", ".ttir", ".gz")


@dataclass(frozen=True, eq=False)
class Stage:
    """A program as the compiler had it at some point."""

    name: str
    """Such as "ttir", or "after Canonicalizer (canonicalize)"."""
    place: str
    """Its file, and its line if there are others in that."""
    load: Callable[[], Binary]

    def __str__(self) -> str:
        return f"{self.name} ({self.place})"


def find_graphs(path: PathLike) -> list[list[Stage]]:
    """The stages of each compilation."""
    if not os.path.isdir(path):
        graphs: dict[int, list[Stage]] = {}
        for dump in read_dumps(path):
            graphs.setdefault(dump.graph, []).append(_dumped(os.fspath(path), dump))
        return list(graphs.values())
    with located(os.fspath(path)):
        inside = (*Path(path).iterdir(), *Path(path, "irs").glob("*"))
        files = sorted((x for x in inside if x.suffix in _SUFFIXES and x.is_file()), key=_order)
        if not files:
            raise Error("there are no dumps here, or in irs/; give the compiler's export_path")
    found: list[list[Stage]] = []
    for before, file in zip([None, *files], files, strict=False):
        name = _exported_name(file)
        if before is None or (name and _TIME.search(file.name) and _rank(file) <= _rank(before)):
            found.append([])
        label = "the binary" if file.suffix == ".ttnn" else name or file.stem
        found[-1].append(Stage(label, str(file), partial(load, file)))
    return found


def _dumped(file: str, dump: Dump) -> Stage:
    when = "before" if dump.is_before else "after"
    name = dump.name or (dump.pass_name and f"{when} {dump.pass_name.partition('{')[0].strip()}")
    label = abridged(name or dump.stage or "MLIR", 100)
    return Stage(
        label, f"dump {dump.number}, line {dump.line}", partial(load, file, stage=str(dump.number))
    )


def _exported_name(file: Path) -> str:
    if file.suffix == ".ttnn":
        return "fb"
    words = re.sub(r"\W", "_", f"_{file.name}")
    return max((name for name in _EXPORTED if words.startswith(f"_{name}_")), key=len, default="")


def _rank(file: Path) -> int:
    name = _exported_name(file)
    return _EXPORTED.index(name) if name else -1


def _order(file: Path) -> tuple[int, int, list[int], str]:
    """Files with other names come by their numbers, as --mlir-print-ir-tree-dir gives them."""
    time = _TIME.search(file.name)
    numbers = list(map(int, re.findall(r"\d+", file.name)))
    return int(time[1]) if time else 0, _rank(file), numbers, file.name
