"""`ttrt read`: list what a binary holds."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ttrt.card.system import parse_descriptor
from ttrt.commands.console import Console
from ttrt.commands.options import ReadOptions
from ttrt.commands.session import CommandResult, Session
from ttrt.compare.wording import counted
from ttrt.errors import Error, abridged, located
from ttrt.files import write_file
from ttrt.formats.binaries.json_form import plain, to_json
from ttrt.formats.binaries.writing import require_bodies, to_record
from ttrt.formats.loader import read_flatbuffer
from ttrt.ir.fields import RESULT_TYPE_FIELDS, TUNING_FIELDS, Record
from ttrt.ir.ports import input_ports, output_ports
from ttrt.ir.program import Binary, Op
from ttrt.ir.types import TensorRef, mesh_text

SECTIONS = ("all", "version", "system_desc", "mlir", "inputs", "outputs", "op_stats")

_UNLISTED = TUNING_FIELDS | RESULT_TYPE_FIELDS | {"program_hash", "program_idx"}


def read(options: ReadOptions, console: Console) -> CommandResult:
    session = Session("read", options, console)
    files = session.files(".ttsys", ".ttnn", ".ttm")
    if not files:
        console.warn("note: there are no binaries to read")
    sections = []
    for path in files:
        with session.attempt(path):
            contents, data = _open(path, session)
            if options.save_artifacts:
                session.artifacts.save_copy(path, bytes(data))
            if options.json:
                _write_json(options.json, contents)
            elif options.section in (None, "all") and isinstance(contents, Binary):
                _list(contents, console)
            elif options.section in (None, "all"):
                _list_system(path, _root(contents), console)
            if options.read_file != "" or options.section:
                sections.append([_section(options.section or "all", contents)])
            if options.section not in (None, "all"):
                for line in json.dumps(sections[-1][0], indent=2).splitlines():
                    console.say(line)
    session.side_file(options.read_file, "read_sections.json", sections)
    return session.finish()


def _open(path: Path, session: Session) -> tuple[Binary | Record, bytearray]:
    """A binary or the root table of a system descriptor, and the bytes of its file."""
    if path.suffix != ".ttsys":
        binary = session.load(path)
        return binary, binary.data
    data = read_flatbuffer(path)
    with located(path):
        return parse_descriptor(data), data


def _root(contents: Binary | Record) -> Record:
    return to_record(contents) if isinstance(contents, Binary) else contents


def _write_json(target: str, contents: Binary | Record) -> None:
    root = _root(contents)
    if isinstance(contents, Binary):
        with located(contents.name):
            require_bodies(contents, root)
    if target == "-":
        print(to_json(root))
    else:
        write_file(target, to_json(root) + "\n")


def _section(name: str, contents: Binary | Record) -> Any:
    root = _root(contents)
    if name == "all":
        return json.dumps(plain(root))
    if name == "version":
        return {
            "version": ".".join(map(str, (root["version"] or {}).values())),
            "schema_hash": root["schema_hash"],
            "tt-mlir git hash": root["ttmlir_git_hash"],
        }
    if name == "system_desc":
        return plain(root["system_desc"])
    if not isinstance(contents, Binary):
        raise Error(f"a system descriptor has no section {name}")
    if name == "mlir":
        return plain(root.get("mlir"))
    if name == "op_stats":
        names = [op.name for program in contents.programs for op in program.ops]
        return dict(Counter(names).most_common())
    return [
        {program.name: plain(record[name] or [])}
        for program, record in zip(contents.programs, root["programs"], strict=True)
    ]


def _list_system(path: Path, root: Record, console: Console) -> None:
    chips = root["system_desc"]["chip_descs"] or ()
    kinds = ", ".join(sorted({str(chip["arch"]) for chip in chips}))
    console.say(
        f"{path}: system {root['product_identifier']}, {counted(len(chips), 'chip')}, {kinds}"
    )


def _list(binary: Binary, console: Console) -> None:
    programs = counted(len(binary.programs), "program")
    console.say(f"{binary.name}: {programs}, mesh {mesh_text(binary.mesh_shape)}")
    for program in binary.programs:
        kind = "private" if program.private else "public"
        console.say("")
        console.say(
            f"program {program.index}: {program.name} ({kind}, {counted(len(program.ops), 'op')})"
        )
        ports = (*input_ports(program), *output_ports(program))
        for port, ref in zip(ports, (*program.inputs, *program.outputs), strict=True):
            is_split = port.whole_shape not in (None, ref.shape)
            whole = f", a shard of {list(port.whole_shape or ())}" if is_split else ""
            console.say(f"  {port}: {ref} {ref.type}{whole}")
        rows = [
            (op.index, _call(op), "; ".join(str(r.type) for r in op.results), _place(op))
            for op in program.ops
        ]
        console.table(("#", "op", "result", "location"), rows)


def _place(op: Op) -> str:
    """In TTIR, the ops that are listed are the steps of those in the text."""
    written = f"{op.origin} on {op.text_position.partition(',')[0]} " if op.text_position else ""
    return abridged((written if op.origin else "") + op.location).rstrip()


def _call(op: Op) -> str:
    attributes = [
        f"{name}={abridged(str(plain(value)), 60)}"
        for name, value in op.fields.items()
        if name not in _UNLISTED and value is not False
        if not isinstance(value, TensorRef | tuple | memoryview | None)
    ]
    results = f"{', '.join(map(str, op.results))} = " if op.results else ""
    refusal = " [unsupported]" if op.unsupported else ""
    return f"{results}{op.name}({', '.join([*map(str, op.operands), *attributes])}){refusal}"
