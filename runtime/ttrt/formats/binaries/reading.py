"""From the bytes of a `.ttnn` file to its programs, whichever schema it has."""

import re
from contextlib import suppress
from functools import cache

from ttrt import limits
from ttrt.errors import Error, UnsupportedError, abridged, located, printable
from ttrt.formats.binaries.lifting import Lifter, blank_ops, libraries, program_name
from ttrt.formats.binaries.recovery import Witness, recover
from ttrt.formats.flatbuffers.reader import Reader, filled_slots
from ttrt.formats.flatbuffers.schema import Record, Scalar, Schema, Table, Vector
from ttrt.formats.mlir import signatures
from ttrt.formats.mlir.parser import parse_module
from ttrt.formats.mlir.programs import device_functions, dumps, read_programs
from ttrt.formats.mlir.stages import TTIR
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.schemas import SCHEMA_HASH, UPSTREAM_COMMIT, binary_schema
from ttrt.ir.program import Binary, Program
from ttrt.ir.specs import SPECS

OLDER = "older than ttrt supports, which is tt-mlir from October 2025 on"

_COMPILER_FIELDS = ("version", "schema_hash", "ttmlir_git_hash")
_RESTATED = ("system_desc", "inputs", "outputs", "semaphore_inputs")  # By the module.
_ORIGIN = re.compile(r"\bttir\.\w++")
_OP_NAME = re.compile(r'(?:%[^="]*+=\s*+)?"ttnn\.(\w++)"')


def read_binary(name: str, data: bytearray, schema: Schema | None) -> Binary:
    if schema is not None:
        try:
            _outline(data, schema)
            return _read_exactly(name, data, schema)
        except (LookupError, TypeError, AttributeError) as error:
            _require_supported_age(data)
            raise Error(f"the schema is too far from tt-mlir's to use ({error!r})") from error
    _require_supported_age(data)
    header = _outline(data, binary_schema())
    commit = header["ttmlir_git_hash"] or ""
    if header["schema_hash"] == SCHEMA_HASH or commit.startswith(UPSTREAM_COMMIT):
        return _read_exactly(name, data, binary_schema())
    return _read_foreign(name, data, printable((header["schema_hash"] or "none")[:8]), commit)


def _require_supported_age(data: bytearray) -> None:
    """Until August 2025 the root had fewer fields, and the programs were its fourth or fifth."""
    slots = filled_slots(data)
    if slots and max(slots) in (3, 4) and SCHEMA_HASH.encode() not in data:
        raise UnsupportedError(f"it is from a compiler {OLDER}; compile it again with a later one")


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


def _require_own_text(root: Record, size: int) -> None:
    """The reader lets programs share a long string cheaply, but ops parse theirs at each use."""
    operations = (each for program in root["programs"] for each in program["operations"] or ())
    text = sum(len(each["debug_info"] or "") + len(each["loc_info"] or "") for each in operations)
    if text > limits.VALUES_PER_BYTE * size:
        raise Error("its ops share text, which expands to far more than the file holds")


def _read_exactly(name: str, data: bytearray, schema: Schema) -> Binary:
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
    return _from_tables(name, programs, root)


def _require_stated_names(program: Program) -> None:
    """Catch a schema from the wrong commit, where there is text to tell by."""
    for op in program.ops:
        stated = _OP_NAME.match(op.text)
        if stated and stated[1] != op.name and stated[1] in catalog.op_tables():
            raise Error(f"{op} is {stated[1]} by its text, so the schema is not this binary's")


def _binary(name: str, programs: list[Program], root: Record) -> Binary:
    source = (root.get("mlir") or {}).get("source") or ""
    compiler = {field: root.get(field) for field in _COMPILER_FIELDS}
    return Binary(name, tuple(programs), root.get("system_desc"), source, compiler=compiler)


def _from_tables(name: str, programs: list[Program], root: Record, foreign: bool = False) -> Binary:
    """The tables are the programs, and the module adds what only it knows."""
    binary = _binary(name, programs, root)
    binary.record = root
    if (root.get("mlir") or {}).get("name") == TTIR.lower():  # `ttrt extract` cut it out of TTIR.
        binary.stage = TTIR
        for op in (op for program in programs for op in program.ops):
            stated = _ORIGIN.search(op.text)
            op.origin = stated[0] if stated else op.name
    with suppress(Error):  # The programs run without it.
        module = parse_module(binary.source)
        functions = {} if not (found := dumps(module)) else device_functions(found[0])
        for program in programs:
            function = functions.get(program.name)
            if function and len(kinds := signatures.input_kinds(function)) == len(program.inputs):
                program.input_kinds = kinds
                program.input_names = program.input_names or signatures.input_names(function)
        if foreign:  # Its enums have been renumbered, that of the chip's arch among them.
            binary.system = root["system_desc"] = signatures.system(module) or binary.system
        binary.host_functions = signatures.host_functions(module, binary.source, programs)
    return binary


@cache
def _foreign_root(*without: str) -> Table:
    """Our root table, less some fields of it and of its programs."""
    root, program = binary_schema().root, binary_schema().tables["Program"]
    kept = {name: field for name, field in program.fields.items() if name not in without}
    fields = {name: field for name, field in root.fields.items() if name not in without}
    fields["programs"] = fields["programs"]._replace(type=Vector(Table(program.name, kept)))
    return Table(root.name, fields)


def _read_root(data: bytearray, *without: str) -> tuple[Reader, Record]:
    """A root whose ops are left for later. Another compiler may use our own slots for anything."""
    reader = Reader(data, deferred=binary_schema().unions["OpType"])
    root = reader.root(_foreign_root("interface", *without))
    _require_own_text(root, len(data))
    return reader, root


def _read_foreign(name: str, data: bytearray, hash: str, commit: str) -> Binary:
    """From its tables if their text vouches for them all, and otherwise from its module."""
    which = "of its compiler" if commit in ("", "unknown") else f"at {abridged(commit, 43)}"
    advice = f"pass --schema with a tt-mlir checkout {which}"
    binary, doubt, root = None, None, None
    try:
        reader, root = _read_root(data)
        binary = _from_tables(name, *recover(reader, root), foreign=True)
        binary.schema_note = f"another schema ({hash}), and was read by its debug text"
    except Error as error:
        doubt = error
    if binary is None or binary.unsupported_ops():
        try:
            root = root or _read_root(data, *_RESTATED)[1]
            binary = _from_module(name, root)
            binary.schema_note = f"another schema ({hash}), and was read from its embedded module"
        except UnsupportedError:
            raise
        except Error as error:
            if binary is None:
                raise _unreadable(doubt, error, hash, advice) from doubt
    for op in binary.unsupported_ops():
        if op.name not in SPECS or not SPECS[op.name].refusal:
            op.unsupported = f"{op.unsupported} (if its table is one that ttrt knows, {advice})"
    return binary


def _unreadable(doubt: Error | None, fault: Error, hash: str, advice: str) -> Error:
    if isinstance(doubt, UnsupportedError):
        return doubt
    return Error(
        f"{doubt}. Nor can it be read from its embedded module: {fault}. The binary has another "
        f"schema ({hash}), and unless it is damaged, needs that schema to be read safely: {advice}"
    )


def _from_module(name: str, root: Record) -> Binary:
    binary = _binary(name, [], root)
    if not binary.source:
        raise Error("it has none")
    module = parse_module(binary.source)
    names = [program_name(index, record) for index, record in enumerate(root["programs"])]
    binary.system = signatures.system(module)
    binary.programs = tuple(read_programs(dumps(module), binary.system, order=names))
    if [program.name for program in binary.programs] != names:
        raise Error("its functions are not the binary's programs")
    witness = Witness(names)
    for program, record in zip(binary.programs, root["programs"], strict=True):
        _adopt(program, record, witness)
    with suppress(Error):  # Running them says what is missing.
        binary.host_functions = signatures.host_functions(module, binary.source, binary.programs)
    return binary


def _adopt(program: Program, record: Record, witness: Witness) -> None:
    """Hold a function of the module to the binary's own account of it, and add what that knows."""
    operations = record["operations"] or ()
    if len(operations) != len(program.ops):
        raise Error(f"{program} has {len(program.ops)} ops in it, and {len(operations)} tables")
    program.libraries, program.debug_info = libraries(record), record["debug_info"]
    witness.begin([ref.id for ref in program.inputs])
    for op, operation in zip(program.ops, operations, strict=True):
        op.text_position = ""
        try:
            stated = witness.stated(operation["debug_info"] or "")
        except Error:
            continue  # Text that is absent or unreadable contradicts nothing.
        op.text = operation["debug_info"]
        op.unsupported = op.unsupported or stated.op.unsupported
        try:
            if not op.unsupported:
                witness.require_same(op, stated)
        except Error as error:
            error.within(repr(op))
            raise
