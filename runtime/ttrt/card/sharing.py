"""Tensors that share a buffer on a card. In ttrt, each keeps its own values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ttrt.card.launch import Breach, Consume, Harm, Launch
from ttrt.ir.calls import Body
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef
from ttrt.ir.walk import Walk


@dataclass(eq=False)
class _Storage:
    writers: list[Op] = field(default_factory=list)
    freed_by: Op | None = None


class _View(NamedTuple):
    storage: _Storage
    writes: int = 0
    """How many of the writes to its storage a tensor has seen in ttrt."""


def sharing_breaches(body: Body, launches: Mapping[Op, Launch]) -> list[tuple[Op, Breach]]:
    walk = _Sharing(launches)
    outputs = walk.body(body, [_View(_Storage()) for _ in body.program.inputs])
    for ref, view in zip(body.outputs, outputs, strict=False):
        walk.read(ref, view, f"{body.program} returns")
    return walk.breaches


class _Sharing(Walk[_View]):
    def __init__(self, launches: Mapping[Op, Launch]) -> None:
        self._launches = launches
        self.breaches: list[tuple[Op, Breach]] = []

    def op(self, op: Op, operands: list[_View], targets: Sequence[TensorRef]) -> list[_View]:
        spec = spec_of(op)
        if spec.frees:
            if op.fields.get("force") and op.operands[0].type.on_device:
                operands[0].storage.freed_by = op
            return []
        for ref, view in zip(op.operands, operands, strict=True):
            if view.storage.freed_by or view.writes < len(view.storage.writers):
                self.read(ref, view, f"op {op.index} ({op.name}) of program {op.program} uses")
        for step in self._launches[op].steps if op in self._launches else ():
            if isinstance(step, Consume):
                operands[step.position].storage.freed_by = op
        written = [
            _write(op, operands[op.operands.index(ref)]) for ref in targets[len(op.results) :]
        ]
        if op.results and spec.returns_operand and spec.returns_operand(op):
            return [(written or operands)[-1] for _ in op.results] + written
        return [_View(_Storage()) for _ in op.results] + written

    def either(self, op: Op, choices: list[list[_View]]) -> list[_View]:
        return [_View(_Storage()) for _ in op.results]

    def read(self, ref: TensorRef, view: _View, reader: str) -> None:
        storage, found = view.storage, f"{reader} {ref} afterwards"
        if storage.freed_by:
            rule = "a buffer that is freed by force is gone for every tensor that shares it"
            remedy = "Free it without force, or after its last use."
            self.breaches.append((storage.freed_by, Breach(Harm.REFUSED, rule, found, remedy)))
        elif view.writes < len(storage.writers):
            rule = "a write in place also changes every tensor that shares the buffer"
            breach = Breach(Harm.VALUES, rule, found, "Write to a copy, made with assign.")
            self.breaches.append((storage.writers[view.writes], breach))


def _write(op: Op, view: _View) -> _View:
    view.storage.writers.append(op)
    return _View(view.storage, len(view.storage.writers))
