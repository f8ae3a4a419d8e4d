"""Find what makes a comparison fail, and claim no more than the evidence shows.

An op is the cause only if its result is wrong although its operands were right, and the error can
be followed from there to an output. Otherwise the answer is a range of ops, or that none was found.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ttrt.compare.graph import Key
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.rows import Finding, Row
from ttrt.compare.wording import place, span
from ttrt.ir.program import Op

_FAR_OFF = 0.25  # An error beyond any approximation.
_NO_CAUSE = "no cause was found: no op is wrong by itself, but small errors add up"


class Blame(NamedTuple):
    reason: str
    first_failure: Finding | None = None
    cause: Finding | None = None
    suspects: Sequence[Op] = ()


def blame(
    rows: Sequence[Row],
    ends: Mapping[Key, Sequence[Row]],
    checks: Sequence[OutputCheck],
    *,
    approximate: bool,
) -> Blame:
    """`ends` has the last rows before each output. Where an output has no check, they stand for it.

    If all ops are `approximate`, as on a chip, only one that is far off can be the cause.
    """
    failing = [check for check in checks if not check.passed]
    checked = {check.key for check in checks}
    suffering = [row for check in failing for row in ends.get(check.key, ())]
    suffering += [
        x for key in ends.keys() - checked for x in ends[key] if not x.passed or x.departs
    ]
    plainly = behind(rows, suffering, lambda row: not row.passed or row.departs)
    at_all = behind(rows, suffering)
    # An error that was planted in the reference, and reached an output there, needs no path.
    shown = [row for row in rows if row.account and not row.is_harmless]
    shown.sort(key=lambda row: not row.is_proven)
    for row in (*shown, *plainly, *at_all):
        is_wrong = row.departs and (row in shown or not row.account)
        if is_wrong and (not approximate or row.account or _is_far_off(row)):
            return _naming(row)
    if check := next(iter(failing), None):
        return _unexplained(check, at_all, approximate=approximate)
    if wrong := next((row for row in rows if row.departs and not row.is_harmless), None):
        reason = f"{place(wrong.op)} is wrong by itself, but the outputs are right"
        return Blame(reason, wrong.finding("own"))
    if past := next((row for row in (*at_all, *rows) if not row.passed), None):
        reason = f"{place(past.op)} is past its limit, but the outputs are right"
        return Blame(_NO_CAUSE if past in at_all else reason, past.finding("accumulated"))
    return Blame("nothing was compared")


def behind(
    rows: Sequence[Row], ends: Iterable[Row], carries: Callable[[Row], bool] = lambda _: True
) -> list[Row]:
    """In order, the rows that lead to `ends` through only such rows as `carries` accepts."""
    reached: set[Row] = set()
    pending = list(ends)
    while pending:
        if (row := pending.pop()) not in reached and carries(row):
            reached.add(row)
            pending += row.before
    return [row for row in rows if row in reached]


def _naming(row: Row) -> Blame:
    finding, suspects = row.finding("own"), row.suspects or [row.op]
    is_certain = row.is_proven and len(suspects) == 1
    if row.account:
        reason = row.account[0]
    elif is_certain:
        why = (
            "overflows its dtype"
            if row.is_harmless
            else "is wrong, although its operands were right"
        )
        why = "loses too much in a narrower type" if row.narrowing is row.op else why
        reason = f"{place(row.op)} is the cause: its result {why}"
    else:
        reason = f"the cause is in {span(suspects)}: the two agree before, and not after"
    return Blame(reason, finding, finding if is_certain else None, suspects)


def _unexplained(check: OutputCheck, rows: Sequence[Row], *, approximate: bool) -> Blame:
    if not check.differs:
        return Blame(f"{check.name}: {check.verdict.reason}")
    if approximate:
        return Blame(f"the chip's rounding takes {check.name} past its limit")
    if flip := next((row for row in rows if row.flipped), None):
        reason = f"no op is wrong by itself: rounding flips a decision in {place(flip.op)}"
        return Blame(reason, flip.finding("accumulated"))
    first = next((row.finding("accumulated") for row in rows if not row.passed), None)
    return Blame(_NO_CAUSE, first)


def _is_far_off(row: Row) -> bool:
    verdict = row.finding("own").verdict
    return math.isinf(verdict.severity) or verdict.metrics.rms > _FAR_OFF
