"""Read the functions of a TTNN-dialect module as programs."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ttrt import limits
from ttrt.errors import Error, abridged, located
from ttrt.formats.flatbuffers.schema import Record
from ttrt.formats.mlir import signatures
from ttrt.formats.mlir.ops import Handle, OpReader, Value, op_name
from ttrt.formats.mlir.stages import TTNN, stage_of
from ttrt.formats.mlir.syntax import Attribute, FunctionType, Module, Operation, ShapedType
from ttrt.formats.mlir.types import TypeReader
from ttrt.ir.program import Op, Program
from ttrt.ir.types import MeshShape, TensorRef, checked_mesh_shape


def dumps(module: Module) -> list[Module]:
    """The file's TTNN modules. Functions that stand outside any module make up one."""
    groups: dict[object, list[Operation]] = {}
    for operation in module.operations:
        key = operation if operation.name == "builtin.module" else operation.source
        groups.setdefault(key, []).append(operation)
    return [
        Module(group)
        for group in groups.values()
        if len(groups) == 1 or _is_ttnn("\n".join(operation.text for operation in group))
    ]


def _is_ttnn(text: str) -> bool:
    return stage_of(text) in (TTNN, None)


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
    return dict(sorted(defined, key=lambda item: (_is_helper(item[1]), _is_private(item[1]))))


def _is_kernel(function: Operation) -> bool:
    attributes = function.attributes
    return attributes.get("tt.function_type") == "kernel" or "ttkernel.thread" in attributes


def _is_helper(function: Operation) -> bool:
    """Whether the compiler split it off, for constants or a trace. It once used plain marks."""
    attributes = function.attributes
    is_marked = "const_eval" in attributes or "ttnn.trace" in attributes
    return is_marked or attributes.get("tt.function_type", "forward_device") != "forward_device"


def _is_private(function: Operation) -> bool:
    return function.attributes.get("sym_visibility") == "private" or _is_helper(function)


def read_programs(
    dumps: list[Module], system: Record | None, order: Sequence[str] = ()
) -> list[Program]:
    """The programs of each dump in turn. A name that an earlier dump has gets a number.

    `order` is that of the binary that a module came from.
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
        reader = OpReader(indices, types, ids)
        for name, function in functions.items():
            unique = f"{name}.{number}" if name in taken else name
            programs.append(
                _FunctionReader(reader, unique).read(function, indices[name], mesh_shape)
            )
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


class _FunctionReader:
    def __init__(self, reader: OpReader, name: str) -> None:
        self._reader, self._name = reader, name
        # A result of an op in an unknown custom form has no value until a use gives its type.
        self._values: dict[str, tuple[Value, Any] | None] = {}

    def read(self, function: Operation, index: int, mesh_shape: MeshShape) -> Program:
        (region,) = function.regions
        *body, last = region.operations or [function]
        with located(f"{function.place}: program {abridged(self._name)}"):
            if len(region.blocks) != 1 or last.name != "func.return":
                raise Error("it must be one block that ends with a return")
            arguments = [self._reader.new_value(each.type) for each in region.arguments]
            for argument, value in zip(region.arguments, arguments, strict=True):
                self._define(argument.name, (value, argument.type))
        ops = tuple(
            self._op(operation, number, mesh_shape) for number, operation in enumerate(body)
        )
        with located(f"{last.place}: program {abridged(self._name)}, outputs"):
            outputs = self._operands(last)
            _require_declared_results(function, last)
        return Program(
            self._name,
            index,
            tuple(value for value in arguments if isinstance(value, TensorRef)),
            tuple(value for value in outputs if isinstance(value, TensorRef)),
            ops,
            _is_private(function),
            mesh_shape,
            input_names=signatures.input_names(function),
            input_kinds=signatures.input_kinds(function),
            semaphores=tuple(v.id for v in arguments if isinstance(v, Handle) and not v.is_device),
        )

    def _op(self, operation: Operation, index: int, mesh_shape: MeshShape) -> Op:
        op = Op(op_name(operation), self._name, index, operation.location, operation.text)
        op.text_position = operation.place
        try:
            if operation.custom is not None or operation.regions:
                op.unsupported = "ttrt does not know this op"
                for name in operation.results:
                    self._define(name, None)
                return op
            results = self._reader.read(op, operation, self._operands(operation))
            for name, *typed in zip(
                operation.results, results, operation.result_types, strict=False
            ):
                self._define(name, (typed[0], typed[1]))
        except Error as error:
            error.within(repr(op))
            raise
        if op.name == "get_device" and not op.unsupported:
            op.fields["mesh"] = dict(zip("yx", mesh_shape, strict=True))
            op.fields["chip_ids"] = list(range(mesh_shape[0] * mesh_shape[1]))
        return op

    def _define(self, name: str, typed: tuple[Value, Any] | None) -> None:
        if name in self._values:
            raise Error(f"{abridged(name, 60)} is defined twice")
        self._values[name] = typed

    def _operands(self, operation: Operation) -> list[Value]:
        values = []
        for name, type in zip(operation.operands, operation.operand_types, strict=True):
            if name not in self._values:
                raise Error(f"{abridged(name, 60)} is used before it is defined")
            value, defined_as = self._values[name] or (self._reader.new_value(type), type)
            self._values[name] = value, defined_as
            if type is not defined_as and not self._reader.is_same_type(type, defined_as):
                raise Error(
                    f"{abridged(name, 60)} is used at another type than it was defined with"
                )
            values.append(value)
        return values


def _require_declared_results(function: Operation, last: Operation) -> None:
    signature = function.attributes.get("function_type")
    declared = signature.results if isinstance(signature, FunctionType) else []
    if list(map(_shape, declared)) != list(map(_shape, last.operand_types)):
        raise Error("it does not return what the function declares")


def _shape(type: Any) -> tuple[int, ...] | None:
    return type.shape if isinstance(type, ShapedType) else None
