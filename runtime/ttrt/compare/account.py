"""How a result that lines up with another stage is told: its counterpart, and how it departs."""

import re
from collections.abc import Iterable, Sequence

from ttrt.compare.candidates import Candidates
from ttrt.compare.graph import Graph, RunStep, RunValue
from ttrt.compare.matching import Match
from ttrt.compare.rows import Row
from ttrt.errors import abridged
from ttrt.ir.fields import ACTIVATION_FIELDS
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op
from ttrt.ir.specs import keeps_values, spec_of

_MOST_LISTED = 8
_MANUAL = "sdy.manual_computation"
_COMMON = re.compile(r"(\w+\.)?(add|multiply)")
"""Ops that say little about what a group of them computes."""


def tell(
    row: Row,
    match: Match,
    reference: Graph,
    candidates: Candidates,
    fused: Sequence[RunStep],
    lost: RunValue | None,
) -> None:
    """Fill in a row. `fused` has the steps that it departs in, if those are a fused activation's,
    and `lost` is a value of the reference in whose place it reads another."""
    ours = [x for x in match.question.stretch.steps if x.inputs or not match.target.inputs]
    ours = [x for x in ours if not (x.op.callees or keeps_values(x.op))] or ours
    if row.departs:
        computing = [step.op for step in ours if step.computes or spec_of(step.op).indexes]
        suspects = [row.narrowing] if row.narrowing and match.agrees else computing or [ours[-1].op]
        operand = match.question.anchors.get(lost) if lost else None
        row.suspects = list(
            dict.fromkeys([*(operand.notes.permutes if operand else ()), *suspects])
        )
        if len(row.suspects) == 1 and row.suspects[0] is not row.op:
            row.op, row.result = row.suspects[0], 0
    steps = [lost.step] if lost and lost.step else fused or match.cone
    row.counterpart = _counterpart(
        row.op, steps, candidates, is_located=not (fused or lost), departs=row.departs
    )
    title = reference.title(row.counterpart) if row.counterpart else "the value that it was given"
    row.note = f"It stands for {title}" if row.counterpart else ""
    if not row.departs:
        return

    theirs = [step.op for step in match.cone if step.inputs and step.op.origin != _MANUAL]
    lines = _listed(filter(None, (source_line(op.location) for op in theirs)))
    finding, first, last = row.finding("own"), _named(row.suspects[0]), _named(row.suspects[-1])
    if lost is match.target:
        sentence = f"the result of {last} is returned in place of that of {title}"
    elif lost in match.question.anchors:
        sentence = f"{last} gets the result of {title} in another order"
        sentence += f", from {first}" * (first != last)
    elif lost:
        sentence = f"{last} gets another value in place of the result of {title}"
    elif match.agrees:
        sentence = f"{last} narrows a value to {row.op.results[0].dtype}, for {title}"
    elif row.is_proven and len(row.suspects) == 1:
        on_operands = any(row.op.fields.get(name) for name in ACTIVATION_FIELDS[1:])
        part = "the activation fused into " * bool(fused or on_operands)
        sentence = f"{part}{last} departs from {title}"
    else:
        where = f"in {first}" if first == last else f"between {first} and {last}"
        sentence = f"they part {where}" + f", from {lines}" * bool(lines)
    is_precise = lost or (row.is_proven and len(row.suspects) == 1)
    device = f" on device {finding.device}" if len(row.own) > 1 else ""
    names = _listed(op.origin.removeprefix("stablehlo.") or op.name for op in theirs) or "value"
    row.account = [
        f"{finding.source}: {sentence}" if finding.source and is_precise else sentence,
        f"on operands that agree, element {finding.verdict.element}{device}",
        f"the {reference.role}'s {names}{f', at {lines},' * (',' in lines)} became "
        + _listed(_named(step.op) for step in ours),
    ]


def _counterpart(
    op: Op, steps: Sequence[RunStep], candidates: Candidates, *, is_located: bool, departs: bool
) -> Op | None:
    """The op that ours is located at, or else the last that it should have done."""
    steps = [step for step in steps if step.op.origin != _MANUAL]
    steps = [step for step in steps if step.computes] or steps
    located = [x for step in steps if is_located and (x := candidates.named_by(op, step))]
    is_bare = not any(op.fields.get(name) for name in ACTIVATION_FIELDS)
    if is_bare and (namesakes := [x for x in located if x.name.endswith(f".{op.name}")]):
        return namesakes[-1]
    ops = [step.op for step in steps]
    telling = [[x for x in each if not _COMMON.fullmatch(x.name)] for each in (located, ops)]
    # An op with a function fused into it is located at its own add or multiply.
    choices = (*telling, located, ops) if departs else (telling[0], located, telling[1], ops)
    return next((each[-1] for each in choices if each), None)


def _named(op: Op) -> str:
    program = "" if op.program == "main" else f" of {abridged(op.program, 40)}"
    return f"{abridged(op.origin or f'ttnn.{op.name}', 60)} (op {op.index}{program})"


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return ", ".join(distinct[:_MOST_LISTED]) + more
