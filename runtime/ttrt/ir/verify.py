"""Check that well-formed programs also make sense, before anything runs."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from ttrt import limits
from ttrt.errors import Error, located
from ttrt.ir.fields import RESULT_TYPE_FIELDS, SPELLINGS
from ttrt.ir.program import Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef, squeezed


def verify(programs: Sequence[Program]) -> None:
    for program in programs:
        verify_order(program, program.ops, program.outputs)
        try:
            for op in program.ops:
                _verify_call(op, programs)
                if not op.unsupported:
                    _verify_path(op, programs)
                    _verify_shape(op)
                    _verify_storage(op)
                    if check := spec_of(op).check:
                        check(op)
        except Error as error:
            error.within(repr(op))
            raise
    _verify_call_graph(programs)


def verify_order(program: Program, ops: Sequence[Op], outputs: Sequence[TensorRef]) -> None:
    """Run in this order, `ops` must use each tensor only while it is live."""
    scope = _Scope(program)
    try:
        for op in ops:
            scope.advance(op)
    except Error as error:
        error.within(repr(op))
        raise
    with located(f"{program}, outputs"):
        for ref in outputs:
            scope.use(ref)


class _Scope:
    """The tensors that are live at one point of a program."""

    def __init__(self, program: Program) -> None:
        self._live = {ref.id: ref for ref in program.inputs}
        self._freed_by: dict[int, int] = {}
        # An op that could not be decoded defines tensors that we cannot see.
        self._complete = True
        if len(self._live) != len(program.inputs):
            raise Error(f"{program}: two inputs have the same id")

    def use(self, ref: TensorRef) -> None:
        known = self._live.get(ref.id)
        if known is None and ref.id in self._freed_by:
            raise Error(f"tensor {ref} is used after op {self._freed_by[ref.id]} freed it")
        if known is None and self._complete:
            raise Error(f"tensor {ref} is used before it is defined")
        if known is not None and known is not ref and known.type != ref.type:
            raise Error(f"tensor {ref} is defined as {known.type}, and used as {ref.type}")

    def advance(self, op: Op) -> None:
        self._complete &= not op.unsupported
        for ref in op.operands:
            self.use(ref)
        if freed := spec_of(op).frees:
            self._live.pop(op[freed].id, None)
            self._freed_by[op[freed].id] = op.index
        self._live.update((ref.id, ref) for ref in op.results)


def _verify_shape(op: Op) -> None:
    if (shape := spec_of(op).result_shape(op)) is None:
        return
    if not op.results:
        raise Error("it has no result")
    declared = op.results[0].shape
    # The compiler and ttnn place axes of size 1 differently, to no effect on the values.
    if shape != declared and squeezed(shape) != squeezed(declared):
        raise Error(f"its result has shape {list(shape)}, but is declared {list(declared)}")


def _verify_storage(op: Op) -> None:
    if len(op.results) != 1 or spec_of(op).describes_next_op:
        return
    (result,) = op.results
    for name in RESULT_TYPE_FIELDS & op.fields.keys():
        declared = SPELLINGS[result.type.layout if name == "layout" else result.dtype]
        if op.fields[name] not in (None, declared):
            raise Error(f"its {name} is {op.fields[name]}, but its result is declared {declared}")


def _verify_call(op: Op, programs: Sequence[Program]) -> None:
    for index in op.callees:
        if index >= len(programs):
            raise Error(f"it calls program {index}, but there are only {len(programs)}")
    if op.name in ("call", "load_cached"):
        callee = programs[op.callees[0]]
        require_same_types(op.operands, callee.inputs, f"inputs of {callee}")
        require_same_types(op.results, callee.outputs, f"outputs of {callee}")


def _verify_path(op: Op, programs: Sequence[Program]) -> None:
    """What steers a loop or a branch must be a single value."""
    if op.name == "case":
        _require_single(op["index"], "index")
    elif op.name == "while_loop" and op.fields["condition_program_id"] is not None:
        condition = programs[op["condition_program_id"]]
        _require_single(next(iter(condition.outputs), None), "condition")
    elif op.name == "while_loop":
        for name in ("initial", "limit", "step"):
            if (index := op[name]["input_index"]) is None:
                continue
            if not 0 <= index < len(op.operands) or op.operands[index].dtype.is_float:
                raise Error(f"its {name} is input {index}, which is not one of its integers")
            _require_single(op.operands[index], name)


def _require_single(ref: TensorRef | None, what: str) -> None:
    if ref is None or ref.type.volume != 1:
        raise Error(f"its {what} must be a single value, not {ref.type if ref else 'nothing'}")


def require_same_types(given: Sequence[TensorRef], wanted: Sequence[TensorRef], what: str) -> None:
    if len(given) != len(wanted):
        raise Error(f"it has {len(given)} tensors for the {len(wanted)} {what}")
    for ours, theirs in zip(given, wanted, strict=True):
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            raise Error(f"it has {ours.type} where the {what} have {theirs.type}")


def _verify_call_graph(programs: Sequence[Program]) -> None:
    calls = {p.index: [index for op in p.ops for index in op.callees] for p in programs}
    try:
        callees_first = list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        raise Error(f"{programs[error.args[1][0]]} calls itself, and would never end") from None
    depth: dict[int, int] = {}
    length: dict[int, int] = {}
    for index in callees_first:
        program = programs[index]
        depth[index] = 1 + max((depth[callee] for callee in calls[index]), default=0)
        # At worst, each `execute_trace` repeats the whole program.
        repeats = max(1, sum(op.name == "execute_trace" for op in program.ops))
        length[index] = repeats * (len(program.ops) + sum(map(length.__getitem__, calls[index])))
        if depth[index] > limits.CALL_DEPTH:
            raise Error(f"the calls of {program} nest past the limit of {limits.CALL_DEPTH}")
        if length[index] > limits.OPS:
            raise Error(f"{program} and its calls run past the limit of {limits.OPS:,} ops")
