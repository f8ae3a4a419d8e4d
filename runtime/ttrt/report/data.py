"""What a report shows, as the JSON that report_model.js reads. The page itself judges nothing."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from ttrt.compare.effects import Ranking
from ttrt.compare.findings import Comparison
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.rows import Row
from ttrt.compare.verdict import Verdict, worst_of
from ttrt.errors import abridged, printable
from ttrt.ir.calls import CachedCall, Linker
from ttrt.ir.fields import Record
from ttrt.ir.locations import source_line
from ttrt.ir.ports import input_ports
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef
from ttrt.pipeline.outcome import Outcome
from ttrt.report.memory import memory_data

_LONGEST_TEXT = 2000  # A constant's MLIR can run to megabytes.

_Place = tuple[str, int]
"""A program's name, and the id of one of its tensors."""


def report_data(outcome: Outcome, command: Sequence[str]) -> Record:
    ran = outcome.execution
    # The charts and the table have room for the ops of one comparison.
    shown = Comparison("", []) if outcome.shown is None else outcome.shown
    pool = _VerdictPool(with_remedies=not shown.suspects)
    devices = sorted({device for row in shown.rows for device in (*row.accumulated, *row.own)})
    checks = [(check, "the expected outputs") for check in outcome.checks]
    checks += [(c, found.reference) for found in outcome.comparisons for c in found.checks]
    names = _input_names(ran.binary, ran.program) if ran else {}
    return {
        "passed": outcome.passed,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": _text(shlex.join(command)),
        "conclusions": list(map(_text, outcome.conclusions)),
        "warnings": list(map(_text, outcome.warnings)),
        "notes": list(map(_text, outcome.notes)),
        "reference": _text(shown.reference),
        "focus": _focus(outcome, shown),
        "devices": devices,
        "rows": list(_rows(shown.rows, names, devices, pool)),
        "checks": [_check(check, against, pool) for check, against in checks],
        "memory": memory_data(outcome.card, shown.rows) if outcome.card else None,
        "ranking": _ranking(outcome.ranking, shown.rows) if outcome.ranking else None,
        "verdicts": list(pool.verdicts),
        "limits": list(pool.limits),
    }


class _VerdictPool:
    """Numbers verdicts and limits, so that those which many devices share are written once."""

    def __init__(self, *, with_remedies: bool) -> None:
        """Where an op is at fault, a looser limit is no remedy."""
        self._with_remedies = with_remedies
        self.verdicts: dict[tuple[object, ...], int] = {}
        self.limits: dict[str, int] = {}

    def number(self, verdict: Verdict) -> int:
        verdict = verdict if self._with_remedies else replace(verdict, remedy="")
        entry = (
            _figure(verdict.severity),
            _figure(verdict.metrics.max_abs),
            round(verdict.metrics.pcc, 6),
            self.limits.setdefault(_text(verdict.limit_text), len(self.limits)),
            verdict.passed,
            "; ".join(verdict.parts()),
        )
        return self.verdicts.setdefault(entry, len(self.verdicts))

    def by_device(self, verdicts: dict[int, Verdict], devices: list[int]) -> list[int | None]:
        return [self.number(verdicts[d]) if d in verdicts else None for d in devices]


def _figure(value: float) -> float | None:
    """Three digits. JSON has no infinity, so None stands for it."""
    rounded = float(f"{value:.3g}")
    return rounded if math.isfinite(rounded) else None


def _text(text: str) -> str:
    return abridged(text, _LONGEST_TEXT)


def _focus(outcome: Outcome, found: Comparison) -> Record | None:
    if (finding := outcome.focus) is None:
        return None
    return {
        "step": found.rows.index(finding.row),
        "device": finding.device,
        "kind": finding.kind.removesuffix(" error"),
        "isCause": finding is found.cause,
        "evidence": list(map(_text, finding.row.account[1:])),
        "command": outcome.extract_command and printable(outcome.extract_command),
    }


def _input_names(binary: Binary, program: Program) -> dict[_Place, str]:
    """The program's inputs, also where a cached function has them as its own."""
    ports = zip(program.inputs, input_ports(program), strict=True)
    names = {ref.id: str(port) for ref, port in ports}
    passed: defaultdict[_Place, set[int]] = defaultdict(set)
    for op, link in Linker(binary.programs).body(program.index).links.items():
        if isinstance(link, CachedCall):
            callee = link.callees[0].program
            for operand, ref in zip(op.operands, callee.inputs, strict=True):
                passed[callee.name, ref.id].add(operand.id)
    passed |= {(program.name, id): {id} for id in names}
    only = {at: id for at, (id, *others) in passed.items() if not others}
    return {at: names[id] for at, id in only.items() if id in names}


def _rows(
    rows: Sequence[Row], names: dict[_Place, str], devices: list[int], pool: _VerdictPool
) -> Iterator[Record]:
    # Where the value came from that each tensor holds at this step.
    origins: dict[_Place, Record] = {at: {"name": n, "isInput": True} for at, n in names.items()}
    for step, row in enumerate(rows):
        op = row.op
        if not step or rows[step - 1].op is not op or not row.result:  # Results share operands.
            operands = [
                {"name": str(ref), "type": str(ref.type), **origins.get((op.program, ref.id), {})}
                for ref in op.operands
            ]
        target = _target(row)
        origins[op.program, target.id] = {"step": step}
        yield {
            "program": _text(op.program),
            "index": op.index,
            "name": _text(op.name),
            "result": row.result,
            "id": str(target),
            "type": str(target.type) + ", in place" * (target not in op.results),
            "operands": operands,
            "title": _title(op),
            "source": _source(*(each.location for each in (row.counterpart, op) if each)),
            "counterpart": row.counterpart and _counterpart(row.counterpart),
            "location": _text(op.location),
            "mlir": _text(op.text),
            "note": _text(row.note),
            "isHarmless": row.is_harmless,
            "worst": {
                kind: devices.index(worst_of(verdicts))
                for kind, verdicts in (("own", row.own), ("accumulated", row.accumulated))
                if verdicts
            },
            "own": pool.by_device(row.own, devices),
            "accumulated": pool.by_device(row.accumulated, devices),
        }


def _title(op: Op) -> str:
    return _text(op.origin or f"ttnn.{op.name}")


def _counterpart(op: Op) -> Record:
    return {"title": _title(op), "index": op.index, "mlir": _text(op.text)}


def _source(*locations: str) -> str:
    """The user's own line, or else the first name in the last location."""
    _, _, quoted = locations[-1].partition('"')
    return abridged(next(filter(None, map(source_line, locations)), quoted.partition('"')[0]))


def _target(row: Row) -> TensorRef:
    """Past an op's results come the operands that it updates in place."""
    return (*row.op.results, *spec_of(row.op).written(row.op))[row.result]


def _check(check: OutputCheck, against: str, pool: _VerdictPool) -> Record:
    return {
        "name": check.name,
        "against": _text(against),
        "device": check.device,
        "verdicts": list(map(pool.number, check.verdicts)),
    }


def _ranking(ranking: Ranking, rows: list[Row]) -> Record:
    steps = {row.op: step for step, row in reversed(list(enumerate(rows)))}

    def shared_line(ops: Sequence[Op]) -> str:
        lines = {_source(op.location) for op in ops}
        return lines.pop() if len(lines) == 1 else ""

    return {
        "total": _figure(ranking.total),
        "effects": [
            {
                "name": _text(effect.ops[0].name),
                "ops": len(effect.ops),
                "source": shared_line(effect.ops),
                "error": _figure(effect.error),
                "step": steps.get(worst.ops[0]) if len(worst.ops) == 1 else None,
            }
            for effect in ranking.effects
            for worst in [effect.worst or effect]
        ],
    }
