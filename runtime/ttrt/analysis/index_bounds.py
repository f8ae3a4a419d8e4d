"""Find the inputs that end up as indices, and how large they may be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import torch

from ttrt.errors import Error, located
from ttrt.executor.traces import first_slot
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.types import DType, TensorRef
from ttrt.ops.registry import KERNELS
from ttrt.tensor.casts import CARRIERS

_IGNORES_MAGNITUDE = frozenset(
    {"eq", "ne", "lt", "le", "gt", "ge", "isfinite", "argmax"}
    | {"logical_and", "logical_or", "logical_xor", "logical_not"}
)
_KEEPS_VALUES = frozenset(
    {"reshape", "permute", "transpose", "repeat", "repeat_interleave", "concat", "slice_static"}
    | {"all_gather", "mesh_partition", "distribute_tensor", "aggregate_tensor", "copy"}
    | {"write_tensor", "embedding", "gather", "slice_dynamic", "max", "min"}
)


@dataclass(frozen=True)
class Bound:
    """Values below `size` are wanted. `sure` says that they suffice, with no trial needed."""

    size: int
    sure: bool = True
    clamped: bool = False  # Whether the program itself brings any value into range.
    mapping: tuple[int, int] | None = None
    """The experts and devices, if it places one on the other."""

    def __and__(self, other: "Bound | None") -> "Bound":
        other = other or self
        return Bound(
            min(self.size, other.size),
            self.sure and other.sure,
            self.clamped and other.clamped,
            self.mapping if self.mapping == other.mapping else None,
        )


def exact_integers(dtype: DType) -> int:
    """How many whole numbers, from zero, the dtype holds without a gap."""
    floats = {DType.FLOAT32: 2**24, DType.BFLOAT16: 2**8, DType.BFLOAT8_B: 2**7, DType.BFLOAT4_B: 8}
    return floats.get(dtype) or torch.iinfo(CARRIERS[dtype]).max + 1


class BoundTracer:
    """Carries bounds backward, from the ops that take indices (or `only` one) to the inputs."""

    def __init__(self, binary: Binary, only: Op | None = None) -> None:
        self._programs, self._only = binary.programs, only

    def input_bounds(
        self,
        program: Program,
        outputs: Sequence[Bound | None] = (),
        updated: Sequence[Bound | None] = (),
    ) -> list[Bound | None]:
        """`updated` has bounds on what the inputs hold once the program has written to them."""
        bounds: dict[int, Bound] = {}

        def require(refs: Sequence[TensorRef], wanted: Sequence[Bound | None]) -> None:
            for ref, bound in zip(refs, wanted, strict=False):
                if bound:
                    bounds[ref.id] = bound & bounds.get(ref.id)

        require(program.outputs, outputs)
        require(program.inputs, updated)
        for op in reversed(program.ops):
            results = [bounds.get(ref.id) for ref in op.results]
            operands = [bounds.get(ref.id) for ref in op.operands]
            with located(op):
                require(op.operands, self._operand_bounds(op, results, operands))
        return [bounds.get(ref.id) for ref in program.inputs]

    def _operand_bounds(
        self, op: Op, results: list[Bound | None], operands: list[Bound | None]
    ) -> list[Bound | None]:
        if op.name in ("call", "load_cached", "while_loop"):
            return self.input_bounds(self._programs[op.callees[0]], results, operands)
        if op.name == "case":
            branches = [self.input_bounds(self._programs[at], results) for at in op.callees]
            return [None, *map(_tightest, zip(*branches, strict=False))]
        if op.name == "capture_or_execute_trace":
            return self._through_trace(op, results)
        kernel = KERNELS.get(op.name)
        if kernel is None:
            return [bound and Bound(bound.size, False) for bound in results[:1]] * len(operands)
        written = [op.fields.get(name) for name in kernel.writes]
        carried = results[:1] + [
            b for b, r in zip(operands, op.operands, strict=True) if r in written
        ]
        through = _carried(op, next(filter(None, carried), None))
        bounds = [through] * len(op.operands)
        if op.name == "where" and through:
            bounds[0] = None
        for name, size_of in kernel.indexes.items():
            for at, ref in enumerate(op.operands):
                if ref is op.fields.get(name):
                    counts = self._only in (None, op)
                    bounds[at] = _index_bound(op, name, size_of) if counts else None
        return bounds

    def _through_trace(self, op: Op, results: list[Bound | None]) -> list[Bound | None]:
        capture = self._programs[op["capture_program_id"]]
        if (staged := first_slot(op, self._programs)) is None:
            return self.input_bounds(capture, [None, *results])
        slots: list[Bound | None] = [None] * (staged + len(op.operands))
        return self.input_bounds(capture, (), slots + results)[staged:]


def _tightest(bounds: Sequence[Bound | None]) -> Bound | None:
    present = [bound for bound in bounds if bound]
    return reduce(Bound.__and__, present) if present else None


def _index_bound(op: Op, field: str, size_of: Callable[[Op], int]) -> Bound:
    try:
        size = size_of(op)
        if field == "expert_mapping":
            return Bound(size, sure=False, mapping=(op[field].shape[-2], op[field].shape[-1]))
    except (IndexError, ValueError, ArithmeticError):
        raise Error("its attributes do not fit its operands") from None
    # Other ops have several indices that must suit each other.
    return Bound(size, sure=op.name in ("embedding", "embedding_bw", "gather", "scatter"))


def _carried(op: Op, bound: Bound | None) -> Bound | None:
    """The bound on an op's operands that a bound on its result calls for."""
    kernel = KERNELS[op.name]
    if bound is None or op.name in _IGNORES_MAGNITUDE:
        return None
    if op.name == "clamp_scalar" and bound.sure and 0 <= op["min"] <= op["max"] < bound.size:
        return Bound(int(op["max"]) + 1, clamped=True)
    if bound.clamped:  # Floats that merely decide an index keep their usual distribution.
        return (
            None if all(ref.dtype.is_float for ref in op.operands) and not kernel.copies else bound
        )
    if bound.mapping and (kernel.copies or op.name == "reshape"):
        return bound
    if kernel.copies:
        exact = bound.size <= exact_integers(op.results[0].dtype)
        return Bound(bound.size, bound.sure and exact)
    return Bound(bound.size, bound.sure and op.name in _KEEPS_VALUES)
