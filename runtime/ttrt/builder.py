"""Write programs by hand: for tests, reproducers, and pipelines without a compiler."""

import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ttrt.card.system import describe, system_for
from ttrt.errors import Error, abridged
from ttrt.files import PathLike, write_file
from ttrt.formats.binaries.writing import to_bytes
from ttrt.formats.flatbuffers.schema import Union, Vector
from ttrt.formats.loader import load
from ttrt.formats.mlir.printer import quoted
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.tensor_records import WIRE_NAMES, result_type_fields
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import (
    DType,
    Layout,
    MemoryConfig,
    TensorRef,
    TensorType,
    checked_mesh_shape,
    checked_shape,
)

Place = MemoryConfig | str
"""A memory config, or one of "dram", "l1" and "host"."""


def tensor_type(
    shape: Sequence[int], dtype: str = "float32", layout: str = "tile", place: Place = "dram"
) -> TensorType:
    return TensorType(checked_shape(shape), DType(dtype), Layout(layout), _memory(place))


def _memory(place: Place) -> MemoryConfig | None:
    if isinstance(place, MemoryConfig):
        return place
    return None if place == "host" else MemoryConfig(place)


class ProgramBuilder:
    """One program of a binary. Each method adds an op and returns its result."""

    def __init__(self, binary: "Builder", name: str, ids: Iterator[int], private: bool) -> None:
        self.name = name
        self.index = len(binary.programs)
        self.inputs: list[TensorRef] = []
        self.outputs: list[TensorRef] = []
        self._binary, self._ids, self._private = binary, ids, private
        self._ops: list[Op] = []
        self._input_names: dict[int, str] = {}
        binary.programs.append(self)

    def input(
        self,
        shape: Sequence[int],
        dtype: str = "float32",
        layout: str = "tile",
        place: Place = "dram",
        *,
        name: str | None = None,
    ) -> TensorRef:
        """Declare the next input. `shape` is that on one device, and `name` a key to give it by."""
        if name is not None and (
            not isinstance(name, str) or name in ("", *self._input_names.values())
        ):
            raise Error(f"an input's name must be text that no other input has, not {name!r}")
        ref = self._input(tensor_type(shape, dtype, layout, place))
        if name:
            self._input_names[ref.id] = name
        return ref

    def output(self, *tensors: TensorRef) -> None:
        self.outputs += (_checked_tensor(tensor, "an output") for tensor in tensors)

    def op(self, name: str, *operands: TensorRef | None, **options: Any) -> TensorRef:
        """Add any op that has one result. See `add`."""
        results = self.add(name, *operands, **options)
        if len(results) != 1:
            raise Error(f"{self._ops.pop()} has {len(results)} results; use add")
        return results[0]

    def add(
        self,
        name: str,
        *operands: TensorRef | None,
        out: TensorType | Sequence[int] | list[TensorType] | None = None,
        dtype: str | None = None,
        layout: str | None = None,
        place: Place | None = None,
        location: str | None = None,
        **fields: Any,
    ) -> tuple[TensorRef, ...]:
        """Add the op of this MLIR name, and return its results.

        `operands` fill the op's tensor fields in order, and `fields` names any others. A result is
        like the first operand, in the shape that the op gives, unless `dtype`, `layout` or `place`
        say otherwise. `out` gives its shape or its whole type; for several, a list of types.
        """
        if name not in catalog.op_tables():
            raise Error(f"there is no op {name!r}; docs/reference/ops.md lists them")
        place_in_source = f"loc({quoted(location or _caller())})"
        op = Op(name, self.name, len(self._ops), place_in_source, text="")
        try:
            op.fields = _with_defaults(name, _name_operands(name, operands) | fields)
            op.operands = _tensors_of(op.fields)
            types = _result_types(op, out, dtype, layout, place)
        except Error as error:
            error.within(repr(op))
            raise
        op.results = tuple(TensorRef(next(self._ids), type) for type in types)
        op.fields |= _derived_fields(op)
        self._ops.append(op)
        return op.results

    def to_layout(self, tensor: TensorRef, layout: str) -> TensorRef:
        return self.op("to_layout", tensor, layout=layout)

    def typecast(self, tensor: TensorRef, dtype: str) -> TensorRef:
        return self.op("typecast", tensor, out=tensor.type.cast_to(DType(dtype)))

    def reshape(self, tensor: TensorRef, shape: Sequence[int]) -> TensorRef:
        return self.op("reshape", tensor, shape=shape)

    def embedding(self, indices: TensorRef, table: TensorRef) -> TensorRef:
        return self.op("embedding", indices, table, dtype=table.dtype, layout=table.type.layout)

    def to_device(self, tensor: TensorRef, place: Place = "dram") -> TensorRef:
        return self.op("to_device", tensor, place=place)

    def from_device(self, tensor: TensorRef) -> TensorRef:
        return self.op("from_device", tensor, place="host")

    def deallocate(self, tensor: TensorRef, *, force: bool = False) -> None:
        self.add("deallocate", tensor, force=force)

    def constant(
        self, data: bytes, shape: Sequence[int], dtype: str = "float32", place: Place = "dram"
    ) -> TensorRef:
        """`data` is the dense, little-endian, row-major elements."""
        type = tensor_type(shape, dtype, place=place)
        return self.op("constant", input=data, input_dtype=WIRE_NAMES[type.dtype], out=type)

    def distribute(self, tensor: TensorRef, dims: Sequence[int | None]) -> TensorRef:
        """Split dimension `dims[k]` of a host tensor along mesh axis k; None replicates."""
        shape, placements = list(tensor.shape), []
        for length, dim in self._mesh_axes(tensor, dims):
            placements.append({"type": "Replicate" if dim is None else "Shard", "dim": dim or 0})
            if dim is not None:
                shape[dim] //= length
        config = {"placements": placements}
        return self.op("distribute_tensor", tensor, mapper_config=config, out=shape)

    def aggregate(self, tensor: TensorRef, dims: Sequence[int | None]) -> TensorRef:
        """Join what `distribute` with these `dims` has split."""
        shape, lengths = list(tensor.shape), []
        for length, dim in self._mesh_axes(tensor, dims):
            lengths.append(1 if dim is None else length)
            if dim is not None:
                shape[dim] *= length
        config = {"dims": [dim or 0 for dim in dims], "mesh_shape_override": lengths}
        return self.op("aggregate_tensor", tensor, composer_config=config, out=shape, place="host")

    def call(self, callee: "ProgramBuilder", *operands: TensorRef) -> tuple[TensorRef, ...]:
        types = [ref.type for ref in callee.outputs]
        return self.add("call", *operands, program_id=callee.index, out=types)

    def load_cached(self, callee: "ProgramBuilder", *operands: TensorRef) -> tuple[TensorRef, ...]:
        """Call `callee` only when its inputs have changed."""
        types = [ref.type for ref in callee.outputs]
        return self.add(
            "load_cached", *operands, program_idx=callee.index, callee_name=callee.name, out=types
        )

    def trace(self, callee: "ProgramBuilder", *operands: TensorRef) -> tuple[TensorRef, ...]:
        """Call `callee` through a trace, with the programs that the compiler makes for one."""
        input_types = [ref.type for ref in callee.inputs]
        output_types = [ref.type for ref in callee.outputs]
        resident = [ref.type.on_device for ref in operands]
        slots, body, capture, execute = (
            self._binary.function(f"{role}_{callee.name}")
            for role in ("allocate_slots", "trace", "capture", "execute")
        )
        for type, given in itertools.zip_longest(input_types + output_types, resident):
            slots.output(
                slots._input(type) if given else slots.op("empty", shape=type.shape, out=type)
            )

        results = body.call(callee, *map(body._input, input_types))
        for result, type in zip(results, output_types, strict=True):
            body.add("copy", result, body._input(type))

        staged = [
            (at, capture._input(ref.type)) for at, ref in enumerate(operands) if not resident[at]
        ]
        arguments = list(map(capture._input, input_types + output_types))
        for at, source in staged:
            capture.add("write_tensor", source, arguments[at])
        id_type = tensor_type((), "uint32", "row_major", "host")
        capture.call(body, *arguments)
        trace_id = capture.op("begin_trace_capture", out=id_type)
        capture.call(body, *arguments)
        capture.add("end_trace_capture", trace_id)
        capture.add("execute_trace", trace_id)
        capture.output(trace_id)
        execute.add("execute_trace", execute._input(id_type))
        return self.add(
            "capture_or_execute_trace",
            *operands,
            allocate_slots_program_id=slots.index,
            capture_program_id=capture.index,
            execute_program_id=execute.index,
            out=output_types,
        )

    def _mesh_axes(
        self, tensor: TensorRef, dims: Sequence[int | None]
    ) -> Iterator[tuple[int, int | None]]:
        """The length of each mesh axis, with the dimension of `tensor` that lies along it."""
        if len(dims) != 2:
            raise Error(f"dims is a dimension or None for each of the 2 mesh axes, not {dims}")
        for length, dim in zip(self._binary.mesh_shape, dims, strict=True):
            if dim is not None and not -len(tensor.shape) <= dim < len(tensor.shape):
                raise Error(f"dimension {dim} is out of range for {tensor.type}")
            yield length, dim

    def _input(self, type: TensorType) -> TensorRef:
        self.inputs.append(TensorRef(next(self._ids), type))
        return self.inputs[-1]

    def _program(self) -> Program:
        """What has been added so far, not yet verified."""
        libraries = {id: memoryview(code) for id, code in enumerate(self._binary.libraries)}
        return Program(
            self.name,
            self.index,
            tuple(self.inputs),
            tuple(self.outputs),
            tuple(self._ops),
            self._private,
            self._binary.mesh_shape,
            input_names=tuple(self._input_names.get(ref.id) for ref in self.inputs),
            libraries=libraries,
        )


class Builder(ProgramBuilder):
    """A binary under construction, and its first program.

    >>> b = Builder()
    >>> b.output(b.op("relu", b.input((2, 3))))
    >>> binary = b.build()
    """

    def __init__(self, mesh_shape: Sequence[int] = (1, 1), system: str | None = None) -> None:
        self.mesh_shape = checked_mesh_shape(mesh_shape)
        self.programs: list[ProgramBuilder] = []
        self.libraries: list[bytes] = []
        """Shared libraries for `cpu` ops, by `dylib_id`."""
        self.source = ""
        """A module as MLIR text, whose `ttcore.cpu_module` has the functions of `cpu` ops."""
        self._system = describe(system or system_for(self.mesh_shape[0] * self.mesh_shape[1]))
        super().__init__(self, "main", itertools.count(1), private=False)

    def function(self, name: str, *, private: bool = True) -> ProgramBuilder:
        """Start another program of this binary."""
        return ProgramBuilder(self, name, self._ids, private)

    def to_bytes(self) -> bytes:
        programs = tuple(builder._program() for builder in self.programs)
        return to_bytes(Binary("<builder>", programs, self._system, self.source))

    def build(self) -> Binary:
        return load(self.to_bytes())

    def save(self, path: PathLike) -> None:
        write_file(path, bytes(self.build().data))


def _caller() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "unknown"


def _checked_tensor(value: object, what: str) -> TensorRef:
    if not isinstance(value, TensorRef):
        raise Error(f"{what} must be a tensor of the builder, not {abridged(repr(value), 60)}")
    return value


def _name_operands(name: str, operands: Sequence[TensorRef | None]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    remaining = [None if ref is None else _checked_tensor(ref, "an operand") for ref in operands]
    for field, (_, type, _) in catalog.op_fields(name).items():
        if remaining and (catalog.holds_tensors(type) or isinstance(type, Union)):
            many = isinstance(type, Vector)
            named[field] = tuple(remaining) if many else remaining[0]
            del remaining[: None if many else 1]
    if remaining:
        raise Error(f"it takes {len(named)} operands, not {len(operands)}")
    return named


def _with_defaults(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """The fields of the op `name` in slot order, as loading would give them."""
    known = catalog.op_fields(name)
    if unknown := given.keys() - known.keys():
        raise Error(f"it has no field {min(unknown)!r}, only {', '.join(known)}")
    fields = {key: given.get(key, field.default) for key, field in known.items()}
    for key, value in fields.items():
        if isinstance(value, tuple | list):
            fields[key] = tuple(value) if catalog.holds_tensors(known[key].type) else list(value)
    return fields


def _derived_fields(op: Op) -> dict[str, Any]:
    """What the compiler would fill in from the op's result."""
    if len(op.results) != 1:
        return {}
    type, fields = op.results[0].type, result_type_fields(op)
    if "output_dtype" in op.fields:
        fields["output_dtype"] = op.fields["output_dtype"] or WIRE_NAMES[type.dtype]
    if "device" in op.fields and type.on_device:
        fields["device"] = {"global_id": 0}
    return fields


def _tensors_of(fields: dict[str, Any]) -> tuple[TensorRef, ...]:
    groups = (value if isinstance(value, tuple) else (value,) for value in fields.values())
    return tuple(ref for group in groups for ref in group if isinstance(ref, TensorRef))


def _result_types(
    op: Op, out: Any, dtype: str | None, layout: str | None, place: Place | None
) -> list[TensorType]:
    if isinstance(out, TensorType):
        return [out]
    if isinstance(out, list) and all(isinstance(item, TensorType) for item in out):
        return out
    table, _ = catalog.op_tables()[op.name]
    if not any(
        catalog.is_result(table.name, n) and catalog.holds_tensors(f.type)
        for n, f in table.fields.items()
    ):
        return []
    spec = spec_of(op)
    model = op.operands[bool(spec.condition)].type if op.operands else tensor_type(())
    shape = spec.result_shape(op) if out is None else out
    result = TensorType(
        model.shape if shape is None else checked_shape(shape),
        DType(dtype or ("uint32" if 0 in spec.index_results else model.dtype)),
        Layout(layout or model.layout),
        model.memory if place is None else _memory(place),
    )
    return [result, replace(result, dtype=DType.UINT32)] if 1 in spec.index_results else [result]
