"""Find what makes a comparison fail, and claim no more than the evidence shows.

An op is the cause only if its result is wrong although its operands were right, and the error can
be followed from there to an output. Otherwise the answer is a range of ops, or that none was found.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ttrt.compare.lineage import Lineage, Origin
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.rows import Finding, Row
from ttrt.compare.verdict import Verdict
from ttrt.compare.wording import counted, place
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of

_JUMP = 8  # An error that grows this many times over at once was not inherited.
_FAR_OFF = 0.25  # A row error beyond any approximation.


class Blame(NamedTuple):
    reason: str
    first_failure: Finding | None = None
    cause: Finding | None = None
    suspects: Sequence[Op] = ()


class Evidence:
    """Rows, joined by the values that flowed between them."""

    def __init__(
        self, rows: Sequence[Row], lineage: Lineage | None, checks: Sequence[OutputCheck]
    ) -> None:
        self._lineage = lineage or _chain(rows, checks)
        self._rows = {
            at if lineage is None or row.number is None else row.number: row
            for at, row in enumerate(rows)
        }
        self._checks = {check.key: check for check in checks}

    def blame(self, approximate: bool = False) -> Blame:
        """If all ops are `approximate`, as on a chip, only one that is far off can be the cause."""
        failing = self._ends(lambda each: not each.passed)
        chain = self._rows_behind(failing, lambda row: not row.passed)
        for number, row in chain.items():
            if (_is_far_off(row) or not approximate) and (found := self._at_row(number, row)):
                return found
        if approximate and chain:
            name = next(check.name for check in self._checks.values() if not check.passed)
            return Blame(f"the chip's rounding takes {name} past its limit")
        if flip := next((row for row in chain.values() if row.flipped), None):
            reason = f"no op is wrong by itself: rounding flips a decision in {place(flip.op)}"
            return Blame(reason, flip.finding("accumulated"))
        if not chain and (found := self._at_outputs()):
            return found
        # The error of these is within the limit somewhere on its way, so they are not proven.
        behind = self._rows_behind(failing, lambda _: True).values()
        if departing := [row for row in behind if row.departs and not row.overflowed]:
            ops = list(dict.fromkeys(row.op for row in departing))
            reason = f"the cause is not certain: {_range(ops)} may be it, being wrong by itself"
            if len(ops) > 1:
                reason = f"the cause is not certain: {_range(ops)} are each wrong by themselves"
            return Blame(reason, departing[0].finding("own"), suspects=ops)
        if chain:
            reason = "no cause was found: no op is wrong by itself, but small errors add up"
            return Blame(reason, next(iter(chain.values())).finding("accumulated"))
        return self._without_a_path()

    def first_difference(self) -> Row | None:
        """Where the difference begins that reaches an output, or else the first small one."""
        ends = self._ends(lambda each: each.differs)
        chain = self._rows_behind(ends, lambda row: row.differs).values()
        small = (row for row in self._rows.values() if row.differs and row.passed)
        return next(iter(chain), None) or next(small, None)

    def _at_row(self, number: int, row: Row) -> Blame | None:
        origin = self._lineage.values[number]
        unseen, before = self._gap(origin.parents)
        if row.own:
            finding = row.finding("own")
            if not (row.departs and _explains(finding.verdict, row.accumulated[finding.device])):
                return None
        else:
            finding = row.finding("accumulated")
            if not _jumps(finding.verdict, before):
                return None
        if unseen or row.unmatched:
            return _among([*unseen, row.op], row.unmatched, finding)
        why = "is wrong, although its operands were right"
        why = "overflows its dtype" if row.overflowed else why
        return Blame(f"{place(row.op)} is the cause: its result {why}", finding, finding, [row.op])

    def _at_outputs(self) -> Blame | None:
        """The ops after the last rows."""
        for key, check in self._checks.items():
            unseen, before = self._gap(self._lineage.returned.get(key, ()))
            if (
                not check.passed
                and check.differs
                and (unseen or check.unmatched)
                and _jumps(check.verdict, before)
            ):
                return _among(unseen, check.unmatched, None)
        return None

    def _without_a_path(self) -> Blame:
        """No row that fails leads to an output that does."""
        if check := next((each for each in self._checks.values() if not each.passed), None):
            if not check.differs:
                return Blame(f"{check.name}: {check.verdict.reason}")
            return Blame(f"no cause was found: {check.name} is past its limit, but no op before it")
        rows = self._rows.values()
        if row := next((row for row in rows if row.departs and not row.overflowed), None):
            reason = f"{place(row.op)} is wrong by itself, although no output suffers"
            return Blame(reason, row.finding("own"))
        if row := next((row for row in rows if not row.passed), None):
            reason = f"{place(row.op)} is past its limit, although no output suffers"
            return Blame(reason, row.finding("accumulated"))
        return Blame("nothing was compared")

    def _ends(self, suffers: Callable[[OutputCheck | Row], bool]) -> list[int]:
        """The values of the outputs that suffer. For one with no check, the last rows tell."""
        ends: list[int] = []
        for key, numbers in self._lineage.returned.items():
            witnesses = [self._checks[key]] if key in self._checks else self._gap(numbers)[1]
            ends += numbers if any(map(suffers, witnesses)) else ()
        return ends

    def _rows_behind(self, ends: Iterable[int], carries: Callable[[Row], bool]) -> dict[int, Row]:
        """In order, the rows that lead to `ends` through only such rows as `carries` accepts."""
        reached = self._ancestors(ends, lambda at: at not in self._rows or carries(self._rows[at]))
        return {
            at: self._rows[at] for at in reached if at in self._rows and carries(self._rows[at])
        }

    def _gap(self, ends: Iterable[int]) -> tuple[list[Op], list[Row]]:
        """The ops that lead to `ends` and were not compared, and the rows just before those."""
        reached = self._ancestors(ends, lambda at: at not in self._rows)
        unseen = (self._lineage.values[at].op for at in reached if at not in self._rows)
        before = [self._rows[at] for at in reached if at in self._rows]
        ops = (op for op in dict.fromkeys(unseen) if op not in self._lineage.alike)
        return list(filter(can_change_values, ops)), before

    def _ancestors(self, ends: Iterable[int], goes_on: Callable[[int], bool]) -> list[int]:
        pending = list(reached := set(ends))
        while pending:
            if goes_on(number := pending.pop()):
                fresh = set(self._lineage.values[number].parents) - reached
                reached |= fresh
                pending += fresh
        return sorted(reached)


def can_change_values(op: Op) -> bool:
    same_dtype = len({ref.dtype for ref in (*op.operands, *op.results)}) == 1
    return not (op.callees or (spec_of(op).copies and same_dtype))


def _chain(rows: Sequence[Row], checks: Sequence[OutputCheck]) -> Lineage:
    """With no record of the run, each row is taken to follow from the one before."""
    values = [Origin(row.op, (at - 1,) if at else ()) for at, row in enumerate(rows)]
    keys = [check.key for check in checks] or [(0, False)]
    return Lineage(values, dict.fromkeys(keys, (len(rows) - 1,) if rows else ()))


def _is_far_off(row: Row) -> bool:
    worst = row.finding("own").verdict
    return math.isinf(worst.severity) or (worst.row_error or 0) > _FAR_OFF


def _explains(own: Verdict, accumulated: Verdict) -> bool:
    """Whether the op added much of the error in its result, and not just the last straw."""
    return 3 * own.metrics.max_abs >= accumulated.metrics.max_abs


def _jumps(verdict: Verdict, before: Sequence[Row]) -> bool:
    inherited = (each.severity for row in before for each in row.accumulated.values())
    return all(row.passed for row in before) and verdict.severity > _JUMP * max(
        inherited, default=0
    )


def _among(ours: Sequence[Op], theirs: Sequence[Op], finding: Finding | None) -> Blame:
    places = [_range(ours)] if ours else []
    places += [f"the reference's {_range(theirs)}"] if theirs else []
    reason = f"the cause is in {', or in '.join(places)}: the two agree before, and not after"
    return Blame(reason, finding, suspects=ours)


def _range(ops: Sequence[Op]) -> str:
    if len(ops) == 1:
        return place(ops[0])
    return f"{counted(len(ops), 'op')}, from {place(ops[0])} to {place(ops[-1])}"
