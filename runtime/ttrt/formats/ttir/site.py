"""Where a rule adds the TTNN ops that one TTIR op becomes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ttrt.errors import Error
from ttrt.formats.mlir.ops import read_fields
from ttrt.formats.mlir.syntax import ShapedType
from ttrt.formats.ttir.types import element_of, tensor_type
from ttrt.formats.ttnn import catalog
from ttrt.formats.ttnn.tensor_records import WIRE_NAMES
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import DType, Layout, MeshShape, Shape, TensorRef, TensorType


@dataclass
class Site:
    """One TTIR op, and the TTNN ops that it has become so far."""

    model: Op  # Those take their text and location from it.
    operand_types: Sequence[ShapedType]
    result_types: Sequence[ShapedType]
    ids: Iterator[int]
    mesh_shape: MeshShape
    is_hoisted: bool  # Whether it is in a host function.
    ops: list[Op]

    @property
    def types(self) -> list[TensorType]:
        return list(map(tensor_type, self.result_types))

    @property
    def shape(self) -> Shape:
        return self.result_types[0].shape

    @property
    def dtype(self) -> DType:
        return tensor_type(self.result_types[0]).dtype

    @property
    def element(self) -> str:
        return element_of(self.result_types[0])

    def add(
        self,
        name: str,
        operands: Sequence[TensorRef | None],
        types: Sequence[TensorType],
        attributes: Mapping[str, Any],
        given: Mapping[str, Any] | None = None,
    ) -> Sequence[TensorRef]:
        """Add a TTNN op with results of `types`. `given` has fields that no attribute can."""
        op = self._op(name, operands, [TensorRef(next(self.ids), type) for type in types])
        stated = {key: value for key, value in attributes.items() if value is not None}
        is_variadic = "inputs" in catalog.op_fields(name)
        segments = None if is_variadic else [int(ref is not None) for ref in operands]
        op.fields = read_fields(op, stated, op.operands, segments, given or {})
        self.ops.append(op)
        return op.results

    def op(
        self,
        name: str,
        *operands: TensorRef | None,
        out: Iterable[int] | None = None,
        dtype: DType | None = None,
        **attributes: Any,
    ) -> TensorRef:
        """Add a step. Its result is like its first operand, in the shape that the op gives."""
        like = next((ref.type for ref in operands if ref), None) or self.types[0]
        dtype = dtype or like.dtype
        layout = Layout.TILE if dtype.is_block_float else Layout.ROW_MAJOR
        type = TensorType(like.shape if out is None else tuple(out), dtype, layout)
        (result,) = self.add(name, operands, [type], attributes)
        op = self.ops[-1]
        if out is None and (shape := spec_of(op).result_shape(op)) not in (None, type.shape):
            op.results = (TensorRef(result.id, replace(type, shape=shape)),)
        return op.results[0]

    def result(self, name: str, *operands: TensorRef | None, **attributes: Any) -> TensorRef:
        """Add the op that gives the declared result."""
        return self.add(name, operands, self.types[:1], attributes)[0]

    def unsupported(self, reason: str, operands: Sequence[TensorRef]) -> Sequence[TensorRef]:
        results = [TensorRef(next(self.ids), type) for type in self.types]
        self.ops[:] = [self._op(self.model.name, operands, results)]
        self.ops[0].unsupported = reason
        return results

    def _op(self, name: str, operands: Sequence[TensorRef | None], results: list[TensorRef]) -> Op:
        present = tuple(filter(None, operands))
        return replace(self.model, name=name, fields={}, operands=present, results=tuple(results))

    def scalar(self, value: float, dtype: DType) -> TensorRef:
        return self.op("full", shape=[], fill_value=value, dtype=dtype)

    def constant(self, data: bytes, stored: DType, type: TensorType) -> TensorRef:
        # torch wants the bytes writable.
        given = {"input": memoryview(bytearray(data)), "input_dtype": WIRE_NAMES[stored]}
        return self.add("constant", [], [type], {}, given)[0]

    def count(self, length: int, step: int = 1, start: int = 0) -> TensorRef:
        end = start + length * step
        return self.op("arange", start=start, end=end, step=step, out=[length], dtype=DType.INT32)

    def cast(self, input: TensorRef, dtype: DType) -> TensorRef:
        return input if input.dtype is dtype else self.op("typecast", input, dtype=dtype)

    def wide(self, input: TensorRef) -> TensorRef:
        """So that an op of several steps rounds once."""
        return self.cast(input, DType.FLOAT32) if input.dtype.is_float else input

    def reshape(self, input: TensorRef, shape: Iterable[int]) -> TensorRef:
        sizes = list(shape)
        return input if tuple(sizes) == input.shape else self.op("reshape", input, shape=sizes)

    def permute(self, input: TensorRef, order: Iterable[int]) -> TensorRef:
        axes, unmoved = list(order), list(range(len(input.shape)))
        if sorted(axes) != unmoved:
            raise Error(f"{axes!s:.80} does not name each axis of {list(input.shape)} once")
        return input if axes == unmoved else self.op("permute", input, permutation=axes)

    def unpermute(self, input: TensorRef, order: Sequence[int]) -> TensorRef:
        """`input` has the axes `order` of the result."""
        return self.permute(input, map(order.index, range(len(order))))

    def grouped(self, input: TensorRef, *groups: Sequence[int]) -> TensorRef:
        """`input` with one axis for each group of its axes."""
        permuted = self.permute(input, [axis for group in groups for axis in group])
        return self.reshape(permuted, [math.prod(sizes(input, group)) for group in groups])

    def broadcast(self, input: TensorRef) -> TensorRef:
        """To the declared shape."""
        own = (1,) * (len(self.shape) - len(input.shape)) + input.shape
        times = [whole if size == 1 else 1 for size, whole in zip(own, self.shape, strict=True)]
        return self.op("repeat", self.reshape(input, own), repeat_dims=times)

    def slice(self, input: TensorRef, parts: Mapping[int, slice]) -> TensorRef:
        """`parts` are by axis, and the other axes stay whole."""
        spans = [parts.get(at, slice(None)).indices(size) for at, size in enumerate(input.shape)]
        if all(span == (0, size, 1) for span, size in zip(spans, input.shape, strict=True)):
            return input
        begins, ends, steps = map(list, zip(*spans, strict=True))
        # Going backwards, -1 would mean the last element and not what lies before the first.
        ends = [-size - 1 if end < 0 else end for end, size in zip(ends, input.shape, strict=True)]
        return self.op("slice_static", input, begins=begins, ends=ends, step=steps)

    def pad(self, input: TensorRef, sides: Mapping[int, Sequence[int]], value: float) -> TensorRef:
        """`sides` are by axis. A negative one cuts elements off."""
        pairs = [sides.get(axis, (0, 0)) for axis in range(len(input.shape))]
        if any(padding := [max(side, 0) for pair in pairs for side in pair]):
            input = self.op("pad", input, padding=padding, value=value)
        cuts = (slice(max(-low, 0), high if high < 0 else None) for low, high in pairs)
        return self.slice(input, dict(enumerate(cuts)))


def sizes(tensor: TensorRef, axes: Iterable[int]) -> list[int]:
    return [tensor.shape[axis] for axis in axes]


def other_axes(rank: int, *groups: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in group for group in groups)]
