"""What a report shows, as the JSON that report_model.js reads. All judging is done here."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence

from ttrt.compare.findings import Comparison, Finding, Row
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.verdict import Verdict
from ttrt.errors import abridged
from ttrt.executor.memory_profile import MemoryProfile
from ttrt.ir.fields import Record
from ttrt.ir.program import Op

_LONGEST_TEXT = 2000  # A constant's MLIR can run to megabytes.


def report_data(
    comparison: Comparison | None, checks: Sequence[OutputCheck], memory: MemoryProfile | None
) -> Record:
    found = comparison or Comparison("", [])
    reference = _text(found.reference)
    devices = sorted({device for row in found.rows for device in (*row.accumulated, *row.own)})
    outcomes = [check.passed for check in checks]
    outcomes += [found.passed] if found.rows or found.checks else []
    pool = _VerdictPool()
    return {
        "passed": all(outcomes) if outcomes else None,
        "reference": reference,
        "devices": devices,
        "rows": [_row(row, devices, pool) for row in found.rows],
        "firstFailure": _finding(found.first_failure, found.rows),
        "firstDifference": _finding(found.first_difference, found.rows),
        "checks": [_check(check, "the expected outputs", pool) for check in checks]
        + [_check(check, reference, pool) for check in found.checks],
        "memory": _memory(memory, found.rows) if memory else None,
        "verdicts": list(pool.verdicts),
        "limits": [{"text": str(each), "tolerance": each.tolerance} for each in pool.limits],
    }


class _VerdictPool:
    """Numbers verdicts and limits, so that those which many devices share are written once."""

    def __init__(self) -> None:
        self.verdicts: dict[tuple[object, ...], int] = {}
        self.limits: dict[Limits, int] = {}

    def number(self, verdict: Verdict) -> int:
        found = verdict.metrics
        entry = (
            *map(_figure, (found.error, found.max_abs, found.max_rel)),
            round(found.pcc, 6),
            self.limits.setdefault(verdict.limits, len(self.limits)),
            verdict.failure,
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


def _row(row: Row, devices: list[int], pool: _VerdictPool) -> Record:
    op = row.op
    return {
        "program": _text(op.program),
        "index": op.index,
        "name": _text(op.name),
        "result": row.result,
        # Past its results come the operands that an op updates in place.
        "type": str(op.results[row.result].type) if row.result < len(op.results) else "in place",
        "location": _text(op.location),
        "mlir": _text(op.text),
        "note": _text(row.note),
        "overflowed": row.overflowed,
        "own": pool.by_device(row.own, devices),
        "accumulated": pool.by_device(row.accumulated, devices),
    }


def _finding(finding: Finding | None, rows: list[Row]) -> Record | None:
    if finding is None:
        return None
    return {
        "step": next(step for step, row in enumerate(rows) if row is finding.row),
        "device": finding.device,
        "kind": finding.kind.removesuffix(" error"),
        "verdict": str(finding.verdict),
    }


def _check(check: OutputCheck, against: str, pool: _VerdictPool) -> Record:
    return {
        "index": check.index,
        "against": against,
        "device": check.device,
        "verdicts": list(map(pool.number, check.verdicts)),
    }


def _memory(memory: MemoryProfile, rows: list[Row]) -> Record:
    steps: defaultdict[Op, deque[int]] = defaultdict(deque)  # An op runs once for each call.
    for step, row in enumerate(rows):
        if row.result == 0:
            steps[row.op].append(step)
    return {
        "samples": [
            {"op": str(op), "step": steps[op].popleft() if steps[op] else None}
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
