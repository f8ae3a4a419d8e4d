"""Read a function of TTIR as a program."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.formats.mlir.functions import FunctionReader
from ttrt.formats.mlir.older_text import current_attributes
from ttrt.formats.mlir.ops import Value, callee_fields, op_name
from ttrt.formats.mlir.programs import read_programs
from ttrt.formats.mlir.syntax import Module, Operation, ShapedType, Word
from ttrt.formats.ttir.elementwise import dequantized, quantized, wrapped
from ttrt.formats.ttir.older_forms import current_form
from ttrt.formats.ttir.rules import RULES, Signature, signature_of
from ttrt.formats.ttir.site import Site
from ttrt.formats.ttir.types import FLAG, element_of, quantization, tensor_type
from ttrt.formats.ttnn.presharded import localize
from ttrt.ir.program import Op, Program
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import MeshShape, TensorRef, squeezed
from ttrt.ir.verify import verify

_CALLS = ("func.call", "ttcore.load_cached", "ttcore.composite", "ttcore.while_loop", "ttcore.case")
_EMPTY = ("ttir.empty", "tensor.empty")
_OF_OTHER_DIALECTS = ("tensor.empty", "ttcore.optimization_barrier")
# Where the result's type begins, in the custom forms that these ops are printed in.
_RESULT_TYPE = {
    **dict.fromkeys(_EMPTY, re.compile(r":\s*+(?=tensor<)")),
    "ttir.to_layout": re.compile(r"\binto\s*+(?=tensor<)"),
}


def read_ttir(modules: list[Module]) -> list[Program]:
    programs = read_programs(modules, None, ttir=TTIRReader)
    localize(programs)
    for program in programs:
        _free_after_last_use(program)
    return programs


def read_host_function(function: Operation) -> Program:
    name = abridged(function.attributes["sym_name"])
    if len(function.regions) != 1:
        raise Error(f"{name} has no body")
    program = TTIRReader(name, (1, 1), {}, itertools.count(1), is_hoisted=True).read(function, 0)
    if unsupported := next((op for op in program.ops if op.unsupported), None):
        raise UnsupportedError(f"{unsupported}: {unsupported.unsupported}")
    _free_after_last_use(program)
    verify([program])
    return program


class TTIRReader(FunctionReader):
    """`programs` gives the index of each function that it may call."""

    def __init__(
        self,
        name: str,
        mesh_shape: MeshShape,
        programs: Mapping[str, int],
        ids: Iterator[int],
        *,
        is_hoisted: bool = False,
    ) -> None:
        super().__init__(name, mesh_shape)
        self._programs, self._ids, self._is_hoisted = programs, ids, is_hoisted
        self._empties: dict[Value, Op] = {}

    def read(self, function: Operation, index: int) -> Program:
        program = super().read(function, index)
        used = {*program.outputs, *(ref for op in program.ops for ref in op.operands)}
        unused = {op for ref, op in self._empties.items() if ref not in used}
        program.ops = _numbered([op for op in program.ops if op not in unused])
        elements = (element_of(argument.type) for argument in function.regions[0].arguments)
        program.flag_inputs = frozenset(at for at, each in enumerate(elements) if each == FLAG)
        return program

    def new_value(self, type: Any) -> Value:
        return TensorRef(next(self._ids), tensor_type(type))

    def is_same_type(self, first: Any, second: Any) -> bool:
        return tensor_type(first) == tensor_type(second)

    def new_op(self, operation: Operation) -> Op:
        op = super().new_op(operation)
        op.name = op.origin = operation.name
        return op

    def read_op(self, op: Op, operation: Operation) -> None:
        if operation.custom is not None and operation.name in _RESULT_TYPE:
            operation = self._from_custom_form(operation)
        if operation.custom is not None:
            return self.pass_over(op, operation)
        operands = [ref for ref in self.operands(operation) if isinstance(ref, TensorRef)]
        context = self._ids, self.mesh_shape, self._is_hoisted
        site = Site(op, operation.operand_types, operation.result_types, *context, ops=[])
        _ = site.types  # An op whose results have no type cannot even be listed as unsupported.
        try:
            results = self._lower(site, operation, operands)
        except UnsupportedError as error:
            op.name = operation.name
            results = site.unsupported(str(error), operands)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            reason = abridged(str(error))
            raise Error(f"its operands and attributes do not fit: {reason}") from error
        if operation.name in _EMPTY:
            self._empties[results[0]] = site.ops[0]
        self.ops += site.ops
        return self.define_results(operation, results)

    def _from_custom_form(self, operation: Operation) -> Operation:
        text = operation.custom or ""
        if not (found := _RESULT_TYPE[operation.name].search(text)):
            raise Error("it states no result type")
        type = operation.source.cursor(text[found.end() :], operation.start).value()
        operands = operation.operands[:1]
        types = [self.type_of(name) for name in operands]
        return replace(
            operation, custom=None, operands=operands, operand_types=types, result_types=[type]
        )

    def _lower(
        self, site: Site, operation: Operation, operands: Sequence[TensorRef]
    ) -> Sequence[TensorRef]:
        if operation.name in _CALLS and not self._is_hoisted:
            return self._call(site, operation, operands)
        dialect, _, name = operation.name.partition(".")
        site.model.name, attributes = current_form(name, operation.attributes)
        is_ours = dialect == "ttir" or operation.name in _OF_OTHER_DIALECTS
        if not (is_ours and (rule := RULES.get(site.model.name))) or operation.regions:
            raise UnsupportedError("ttrt does not know this op")
        signature, segments = signature_of(rule), attributes.pop("operand_segment_sizes", None)
        signature.check(attributes)
        count = len(operands) - self._destinations(site, operands, signature)
        operands, site.operand_types = operands[:count], site.operand_types[:count]
        declared = site.result_types
        if operands and not name.endswith("_unrolled"):  # Those state their scales as operands.
            operands = list(map(dequantized, itertools.repeat(site), operands, site.operand_types))
            site.result_types = [_unquantized(type) for type in declared]
        made = rule(site, *_with_gaps(operands, segments), **attributes)
        results = [made] if isinstance(made, TensorRef) else list(made)
        computed, site.result_types = site.result_types, declared
        if len(results) != len(declared):
            raise Error(f"it gives {len(results)} results, but declares {len(declared)}")
        return [
            _fitted(site, ref if type is stated else quantized(site, ref, stated), stated)
            for ref, type, stated in zip(results, computed, declared, strict=True)
        ]

    def _destinations(self, site: Site, operands: Sequence[TensorRef], rule: Signature) -> int:
        """Until November 2025, an op's last operands were places for its results."""
        count = len(site.types)
        last = operands[len(operands) - count :]
        if len(operands) - count < rule.least_operands or [r.type for r in last] != site.types:
            return 0
        are_empty = all(ref in self._empties for ref in last)
        return count if are_empty or len(operands) > rule.most_operands else 0

    def _call(
        self, site: Site, operation: Operation, operands: Sequence[TensorRef]
    ) -> Sequence[TensorRef]:
        """A composite is what its decomposition computes."""
        op, stated = site.model, current_attributes(operation.name, operation.attributes)
        op.name = op_name(operation)
        if op.name == "composite":
            op.name, stated = "call", {"callee": stated.get("decomposition")}
        callees = callee_fields(op, stated, self._programs)
        return site.add(op.name, operands, site.types, stated, callees)


def _with_gaps(operands: Sequence[TensorRef], segments: Any) -> list[TensorRef | None]:
    """An optional operand that is absent is None, unless none follows it."""
    placed: list[TensorRef | None] = []
    remaining = list(reversed(operands))
    for size in segments or ():
        if remaining:
            placed += [remaining.pop() for _ in range(min(size, len(remaining)))] or [None]
    return placed + remaining[::-1]


def _unquantized(type: ShapedType) -> ShapedType:
    return type._replace(element=Word("f32")) if quantization(type) else type


def _fitted(site: Site, value: TensorRef, type: ShapedType) -> TensorRef:
    """What a rule gave, as the declared type."""
    declared = tensor_type(type)
    if squeezed(value.shape) != squeezed(declared.shape):
        raise Error(f"its result has shape {list(value.shape)}, but is declared {list(type.shape)}")
    may_overflow = any(op.operands and spec_of(op).work is Work.COMPUTES for op in site.ops)
    value = site.cast(site.reshape(value, declared.shape), declared.dtype)
    return wrapped(site, value, element_of(type)) if may_overflow else value


def _free_after_last_use(program: Program) -> None:
    """TTIR frees nothing. With frees, a watched run and its account hold only what is live."""
    last = {ref: op for op in program.ops for ref in (*op.operands, *op.results)}
    kept = {*program.inputs, *program.outputs}
    ops = []
    for op in program.ops:
        ops.append(op)
        for ref in dict.fromkeys((*op.operands, *op.results)):
            if last[ref] is op and ref not in kept:
                free = Op("deallocate", op.program, 0, op.location, "", origin="deallocate")
                free.fields, free.operands = {"input": ref, "force": False}, (ref,)
                ops.append(free)
    program.ops = _numbered(ops)


def _numbered(ops: list[Op]) -> tuple[Op, ...]:
    for index, op in enumerate(ops):
        op.index = index
    return tuple(ops)
