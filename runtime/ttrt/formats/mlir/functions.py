"""Read one function as a program: its values by name, and its ops in order."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ttrt.errors import Error, abridged, located
from ttrt.formats.mlir import signatures
from ttrt.formats.mlir.ops import Handle, OpReader, Value, op_name
from ttrt.formats.mlir.syntax import FunctionType, Operation, ShapedType
from ttrt.ir.program import Op, Program
from ttrt.ir.types import MeshShape, TensorRef


def is_helper(function: Operation) -> bool:
    """Whether the compiler split it off, for constants or a trace. It once used plain marks."""
    attributes = function.attributes
    is_marked = "const_eval" in attributes or "ttnn.trace" in attributes
    return is_marked or attributes.get("tt.function_type", "forward_device") != "forward_device"


def is_private(function: Operation) -> bool:
    return function.attributes.get("sym_visibility") == "private" or is_helper(function)


class FunctionReader(ABC):
    """What is the same in every dialect."""

    def __init__(self, name: str, mesh_shape: MeshShape) -> None:
        self.name, self.mesh_shape = name, mesh_shape
        self.ops: list[Op] = []
        # A result of an op in an unknown custom form has no value until a use gives its type.
        self._values: dict[str, tuple[Value, Any] | None] = {}

    @abstractmethod
    def new_value(self, type: Any) -> Value: ...

    @abstractmethod
    def is_same_type(self, first: Any, second: Any) -> bool: ...

    @abstractmethod
    def read_op(self, op: Op, operation: Operation) -> None:
        """Add what `operation` does to `ops`, and define its results. `op` says where it is."""

    def new_op(self, operation: Operation) -> Op:
        op = Op(op_name(operation), self.name, len(self.ops), operation.location, operation.text)
        op.text_position = operation.place
        return op

    def read(self, function: Operation, index: int) -> Program:
        (region,) = function.regions
        *body, last = region.operations or [function]
        with located(f"{function.place}: program {abridged(self.name)}"):
            if len(region.blocks) != 1 or last.name != "func.return":
                raise Error("it must be one block that ends with a return")
            arguments = [self.new_value(each.type) for each in region.arguments]
            for argument, value in zip(region.arguments, arguments, strict=True):
                self._define(argument.name, (value, argument.type))
        for operation in body:
            op = self.new_op(operation)
            try:
                self.read_op(op, operation)
            except Error as error:
                error.within(repr(op))
                raise
        with located(f"{last.place}: program {abridged(self.name)}, outputs"):
            outputs = self.operands(last)
            _require_declared_results(function, last)
        return Program(
            self.name,
            index,
            tuple(value for value in arguments if isinstance(value, TensorRef)),
            tuple(value for value in outputs if isinstance(value, TensorRef)),
            tuple(self.ops),
            is_private(function),
            self.mesh_shape,
            input_names=signatures.input_names(function),
            input_kinds=signatures.input_kinds(function),
            semaphores=tuple(v.id for v in arguments if isinstance(v, Handle) and not v.is_device),
        )

    def pass_over(self, op: Op, operation: Operation) -> None:
        op.unsupported = "ttrt does not know this op"
        self.ops.append(op)
        for name in operation.results:
            self._define(name, None)

    def define_results(self, operation: Operation, values: Sequence[Value]) -> None:
        for name, *typed in zip(operation.results, values, operation.result_types, strict=False):
            self._define(name, (typed[0], typed[1]))

    def type_of(self, name: str) -> Any:
        if not (typed := self._values.get(name)):
            raise Error(f"{abridged(name, 60)} is used before its type is known")
        return typed[1]

    def operands(self, operation: Operation) -> list[Value]:
        values = []
        for name, type in zip(operation.operands, operation.operand_types, strict=True):
            if name not in self._values:
                raise Error(f"{abridged(name, 60)} is used before it is defined")
            value, defined_as = self._values[name] or (self.new_value(type), type)
            self._values[name] = value, defined_as
            if type is not defined_as and not self.is_same_type(type, defined_as):
                raise Error(
                    f"{abridged(name, 60)} is used at another type than it was defined with"
                )
            values.append(value)
        return values

    def _define(self, name: str, typed: tuple[Value, Any] | None) -> None:
        if name in self._values:
            raise Error(f"{abridged(name, 60)} is defined twice")
        self._values[name] = typed


class TTNNReader(FunctionReader):
    def __init__(self, name: str, mesh_shape: MeshShape, reader: OpReader) -> None:
        super().__init__(name, mesh_shape)
        self._reader = reader

    def new_value(self, type: Any) -> Value:
        return self._reader.new_value(type)

    def is_same_type(self, first: Any, second: Any) -> bool:
        return self._reader.is_same_type(first, second)

    def read_op(self, op: Op, operation: Operation) -> None:
        if operation.custom is not None or operation.regions:
            self.pass_over(op, operation)
            return
        self.define_results(operation, self._reader.read(op, operation, self.operands(operation)))
        self.ops.append(op)
        if op.name == "get_device" and not op.unsupported:
            op.fields["mesh"] = dict(zip("yx", self.mesh_shape, strict=True))
            op.fields["chip_ids"] = list(range(self.mesh_shape[0] * self.mesh_shape[1]))


def _require_declared_results(function: Operation, last: Operation) -> None:
    signature = function.attributes.get("function_type")
    declared = signature.results if isinstance(signature, FunctionType) else []
    if list(map(_shape, declared)) != list(map(_shape, last.operand_types)):
        raise Error("it does not return what the function declares")


def _shape(type: Any) -> tuple[int, ...] | None:
    return type.shape if isinstance(type, ShapedType) else None
