"""Read the functions of a module as programs."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ttrt import limits
from ttrt.errors import Error, abridged, located
from ttrt.formats.flatbuffers.schema import Record
from ttrt.formats.mlir.functions import FunctionReader, TTNNReader, is_helper, is_private
from ttrt.formats.mlir.ops import OpReader
from ttrt.formats.mlir.stages import TTNN, stage_of
from ttrt.formats.mlir.syntax import Attribute, Module, Operation
from ttrt.formats.mlir.types import TypeReader
from ttrt.ir.program import Program
from ttrt.ir.types import MeshShape, checked_mesh_shape

_HEADER_LENGTH = 4096
_MESH_OPTION = re.compile(r"\bmesh-shape=(\d{1,6}),(\d{1,6})")

ReaderType = Callable[[str, MeshShape, Mapping[str, int], Iterator[int]], FunctionReader]


def dumps(module: Module, stage: str = TTNN) -> list[Module]:
    """The file's modules of one stage. Functions that stand outside any module make up one."""
    groups: dict[object, list[Operation]] = {}
    for operation in module.operations:
        key = operation if operation.name == "builtin.module" else operation.source
        groups.setdefault(key, []).append(operation)
    return [
        Module(group)
        for group in groups.values()
        if len(groups) == 1 or stage_of("\n".join(each.text for each in group)) in (stage, None)
    ]


def device_functions(dump: Module) -> dict[str, Operation]:
    """By name, in the order of the compiler's binary: those that a user calls come first."""
    functions: dict[str, Operation] = {}
    for operation in dump.device_operations():
        if operation.name != "func.func" or _is_kernel(operation):
            continue
        name = operation.attributes.get("sym_name")
        if not isinstance(name, str) or len(operation.regions) != 1:
            raise Error(f"{operation.place}: a function needs a name and one region")
        if functions.setdefault(name, operation) is not operation:
            raise Error(f"{operation.place}: the function {abridged(name, 80)} is defined twice")
    defined = (
        (name, function) for name, function in functions.items() if function.regions[0].is_defined
    )
    return dict(sorted(defined, key=lambda item: (is_helper(item[1]), is_private(item[1]))))


def _is_kernel(function: Operation) -> bool:
    attributes = function.attributes
    return attributes.get("tt.function_type") == "kernel" or "ttkernel.thread" in attributes


def read_programs(
    dumps: list[Module],
    system: Record | None,
    order: Sequence[str] = (),
    ttir: ReaderType | None = None,
) -> list[Program]:
    """The programs of each dump in turn. A name that an earlier dump has gets a number.

    `order` is that of the binary that a module came from. `ttir` reads functions that are not TTNN.
    """
    grid = system["chip_descs"][0]["grid_size"] if system else None
    types, ids = TypeReader(max(grid["x"], 1) if grid else 8), itertools.count(1)
    programs: list[Program] = []
    taken: set[str] = set()
    for number, dump in enumerate(dumps, start=1):
        functions, mesh_shape = device_functions(dump), _mesh_shape(dump)
        if sorted(order) == sorted(functions):
            functions = {name: functions[name] for name in order}
        indices = {name: index for index, name in enumerate(functions, start=len(programs))}
        op_reader = OpReader(indices, types, ids)
        for name, function in functions.items():
            unique = f"{name}.{number}" if name in taken else name
            reader = (
                ttir(unique, mesh_shape, indices, ids)
                if ttir
                else TTNNReader(unique, mesh_shape, op_reader)
            )
            programs.append(reader.read(function, indices[name]))
        taken |= functions.keys()
    if not programs:
        raise Error("it holds no functions for a device")
    if sum(len(program.ops) for program in programs) > limits.OPS:
        raise Error(f"it is past the limit of {limits.OPS:,} ops")
    return programs


def _mesh_shape(dump: Module) -> MeshShape:
    """The compiler takes the device's. Text that was written by hand may state only the others."""
    for operation, sizes in _stated_meshes(dump):
        with located(operation.place):
            match sizes:
                case [] | 1 | [1]:
                    return 1, 1
                case list():
                    return checked_mesh_shape(sizes)
            raise Error(f"a mesh shape is rows and columns, not {abridged(repr(sizes), 60)}")
    return 1, 1


def _stated_meshes(dump: Module) -> Iterator[tuple[Operation, Any]]:
    operations = list(dump.device_operations())
    for operation in operations:
        match operation.attributes.get("device_attr"):
            case Attribute(entries={"meshShape": sizes}):
                yield operation, sizes
    for operation in operations:
        match operation.attributes.get("ttcore.meshes"):
            case Attribute(items=[[Attribute(entries=mesh), *_]]):
                yield from ((operation, sizes) for sizes in mesh.values())
    for function in device_functions(dump).values():
        for operation in function.children:
            match operation.attributes.get("mesh_shape"):
                case Attribute(items=[sizes]) if operation.name == "ttnn.get_device":
                    yield operation, sizes
    # A test of the compiler states it among the options in its first lines.
    for operation in operations[:1]:
        if option := _MESH_OPTION.search(operation.source.document.text, 0, _HEADER_LENGTH):
            yield operation, [int(option[1]), int(option[2])]
