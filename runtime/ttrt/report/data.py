"""What a report shows, as the JSON that report_model.js reads. The page itself judges nothing."""

import math
import shlex
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from ttrt.compare.effects import Ranking
from ttrt.compare.findings import Comparison, Row
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.verdict import Verdict
from ttrt.compare.wording import counted, place
from ttrt.errors import abridged
from ttrt.executor.memory_profile import MemoryProfile
from ttrt.ir.calls import CachedCall, Linker
from ttrt.ir.fields import Record
from ttrt.ir.locations import source_line
from ttrt.ir.ports import input_ports
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef
from ttrt.pipeline.outcome import Outcome

_LONGEST_TEXT = 2000  # A constant's MLIR can run to megabytes.

_Place = tuple[str, int]
"""A program's name, and the id of one of its tensors."""


def report_data(outcome: Outcome, command: Sequence[str]) -> Record:
    ran, pool = outcome.execution, _VerdictPool()
    # The charts and the table have room for the ops of one comparison.
    shown, *_ = *outcome.failing_comparisons, *outcome.comparisons, Comparison("", [])
    devices = sorted({device for row in shown.rows for device in (*row.accumulated, *row.own)})
    checks = [(check, "the expected outputs") for check in outcome.checks]
    checks += [(c, found.reference) for found in outcome.comparisons for c in found.checks]
    names = _input_names(ran.binary, ran.program) if ran else {}
    return {
        "passed": outcome.passed,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "command": _text(shlex.join(command)),
        "conclusions": list(map(_text, outcome.reasons)) or [_why_it_passes(outcome)],
        "warnings": list(map(_text, outcome.warnings)),
        "notes": list(map(_text, outcome.notes)),
        "reference": _text(shown.reference),
        "focus": _focus(shown),
        "devices": devices,
        "rows": list(_rows(shown.rows, names, devices, pool)),
        "checks": [_check(check, against, pool) for check, against in checks],
        "memory": _memory(outcome.memory, shown.rows) if outcome.memory else None,
        "ranking": _ranking(outcome.ranking, shown.rows) if outcome.ranking else None,
        "verdicts": list(pool.verdicts),
        "limits": list(pool.limits),
    }


class _VerdictPool:
    """Numbers verdicts and limits, so that those which many devices share are written once."""

    def __init__(self) -> None:
        self.verdicts: dict[tuple[object, ...], int] = {}
        self.limits: dict[str, int] = {}

    def number(self, verdict: Verdict) -> int:
        top1 = verdict.top1 and "top-1 agrees in {:,} of {:,} rows".format(*verdict.top1)
        entry = (
            _figure(verdict.severity),
            _figure(verdict.metrics.max_abs),
            round(verdict.metrics.pcc, 6),
            _figure(verdict.metrics.rms),
            self.limits.setdefault(_text(verdict.limit_text), len(self.limits)),
            verdict.failure,
            top1 or "",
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


def _why_it_passes(outcome: Outcome) -> str:
    if outcome.passed is None:
        return "there was nothing to compare with"
    if not (outcome.checks or any(found.checks for found in outcome.comparisons)):
        return "no op is past its limit"
    drifting = sum(not row.passed for found in outcome.comparisons for row in found.rows)
    harmless = f", so the drift in {counted(drifting, 'result')} does no harm" if drifting else ""
    return f"the outputs are within their limits{harmless}"


def _focus(found: Comparison) -> Record | None:
    """The op to look at first. Drift that does no harm gives none."""
    finding = found.cause or found.first_failure
    if finding is None:
        return None
    return {
        "step": found.rows.index(finding.row),
        "device": finding.device,
        "kind": finding.kind.removesuffix(" error"),
        "isCause": found.cause is not None,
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
            "source": _source(op.location),
            "location": _text(op.location),
            "mlir": _text(op.text),
            "note": _text(row.note),
            "overflowed": row.is_harmless,
            "own": pool.by_device(row.own, devices),
            "accumulated": pool.by_device(row.accumulated, devices),
        }


def _source(location: str) -> str:
    """The user's own line, or else the location's first name."""
    _, _, quoted = location.partition('"')
    return abridged(source_line(location) or quoted.partition('"')[0])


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


def _memory(memory: MemoryProfile, rows: list[Row]) -> Record:
    steps: defaultdict[Op, deque[int]] = defaultdict(deque)  # An op runs once for each call.
    for step, row in enumerate(rows):
        if row.result == 0:
            steps[row.op].append(step)
    return {
        "samples": [
            {"op": place(op), "step": steps[op].popleft() if steps[op] else None}
            for op, _ in memory.samples
        ],
        "regions": [
            {
                "name": buffer.upper(),
                "peak": peak,
                "capacity": memory.capacity[buffer],
                "banks": memory.banks[buffer],
                "used": [
                    views[buffer]["total_bytes_allocated_per_bank"] for _, views in memory.samples
                ],
            }
            for buffer, peak in memory.peak.items()
            if peak
        ],
        "leaks": [_text(f"{block.type}, from {block.owner}") for block in memory.leaks],
    }
