"""Check a program's outputs against expected ones, device by device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from ttrt.compare.limits import FileLimits, Limits
from ttrt.compare.rounding import Rounding, roundings_of
from ttrt.compare.verdict import Verdict, judge_output, rounded_up, vacuity, worst_of
from ttrt.compare.wording import packed
from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike
from ttrt.formats.tensors.files import write_tensors
from ttrt.formats.tensors.keys import numbered
from ttrt.formats.tensors.reading import read_outputs
from ttrt.ir.program import Binary, Op, Program
from ttrt.tensor.shards import Shard, Shards, distinct, once_each, spread
from ttrt.tensor.tensor import Tensor

_DEVICES_LISTED = 8


@dataclass(frozen=True)
class OutputCheck:
    index: int
    verdicts: list[Verdict]
    """One for each device."""
    in_place: bool = False
    """Whether `index` is that of an input which the program writes to."""
    unmatched: tuple[Op, ...] = ()
    """As in a row."""

    @property
    def key(self) -> tuple[int, bool]:
        return self.index, self.in_place

    @property
    def name(self) -> str:
        return _name(self.index, self.in_place)

    @property
    def passed(self) -> bool:
        return all(self.verdicts)

    @property
    def differs(self) -> bool:
        return any(verdict.metrics.differing for verdict in self.verdicts)

    @property
    def device(self) -> int:
        """The device that is furthest off, among those that fail if any does."""
        return worst_of(dict(enumerate(self.verdicts)))

    @property
    def verdict(self) -> Verdict:
        return self.verdicts[self.device]

    def lines(self) -> list[str]:
        first, *rest = self._parts()
        return packed(first, rest)

    def _parts(self) -> list[str]:
        worst, failing = self.verdict, [str(d) for d, each in enumerate(self.verdicts) if not each]
        first, *parts = worst.parts()
        where = f", device {self.device}" if failing and len(self.verdicts) > 1 else ""
        if len(failing) > _DEVICES_LISTED:
            parts.append(f"{len(failing)} of {len(self.verdicts)} devices fail")
        elif len(failing) > 1:
            parts.append(f"devices {', '.join(failing)} fail")
        # An atol replaces the limits on all devices, and one with larger values may need more.
        needed = max(verdict.metrics.excess for verdict in self.verdicts)
        if worst.remedy and worst.metrics.excess < needed < math.inf:
            parts.append(f"the other devices need --atol {rounded_up(needed)}")
        return [f"{self.name}{where}: {first}", *parts]

    def __str__(self) -> str:
        return "; ".join(self._parts())


class _HasFloat64(Protocol):
    @property
    def exact(self) -> Sequence[Shards]: ...


def check_outputs(
    binary: Binary,
    program: Program,
    outputs: Sequence[Tensor],
    expected: Sequence[Shards],
    limits: Limits,
    comparison: _HasFloat64 | None = None,
) -> list[OutputCheck]:
    """With the `comparison` that `compare_ops` gave, rounding can excuse a difference."""
    if not outputs:
        raise Error("the program has no outputs, so nothing was compared")
    exact: Sequence[Shards | None] = [None] * len(outputs)
    exact = comparison.exact if comparison is not None and comparison.exact else exact
    columns = zip(outputs, expected, roundings_of(binary, program).outputs, exact, strict=True)
    return excuse_empty(
        [
            check_output(index, output.contents.shards(), wanted, limits, rounding, exact=wide)
            for index, (output, wanted, rounding, wide) in enumerate(columns)
        ]
    )


def check_output(
    index: int,
    shards: Sequence[Shard],
    expected: Shards,
    limits: Limits,
    rounding: Rounding,
    *,
    exact: Shards | None = None,
    in_place: bool = False,
) -> OutputCheck:
    def judge_one(actual: Shard, wanted: Shard, wide: Shard | None = None) -> Verdict:
        return judge_output(actual, wanted, limits, rounding, wide)

    sides = [spread(side, len(shards)) for side in (expected, exact) if side is not None]
    with located(_name(index, in_place)):
        verdicts = once_each(judge_one, list(zip(shards, *sides, strict=True)))
    return OutputCheck(index, verdicts, in_place)


def excuse_empty(checks: list[OutputCheck]) -> list[OutputCheck]:
    """A program may have an output with no elements, if it has another that shows something."""
    if all(check.verdict.vacuity for check in checks):
        return checks
    excuse = "it is empty, as expected"
    return [
        replace(check, verdicts=[verdict.excused(excuse) for verdict in check.verdicts])
        if check.verdict.vacuity == "empty"
        else check
        for check in checks
    ]


def vacuous_output(outputs: Sequence[Tensor]) -> str | None:
    """Why a comparison with these outputs could never pass, if it could not."""
    lacks = [
        (index, vacuity(shard))
        for index, output in enumerate(outputs)
        for shard in distinct(output.contents.shards())
    ]
    only_lacks = all(lack for _, lack in lacks)
    fatal = ((at, lack) for at, lack in lacks if lack and (only_lacks or lack != "empty"))
    return next((f"output {index} is {lack}" for index, lack in fatal), None)


def _name(index: int, in_place: bool) -> str:
    return f"input {index} (written in place)" if in_place else f"output {index}"


def read_expected(path: PathLike, program: Program) -> tuple[list[Shards], Limits]:
    """The expected outputs in a file, and the tolerance that it states."""
    values, metadata = read_outputs(path, program)
    if (stated := metadata.get("tolerance")) is None:
        return values, Limits()
    with located(path):
        try:
            return values, FileLimits(tolerance=float(stated))
        except ValueError:
            raise Error(f"its tolerance, {abridged(repr(stated))}, is not a number") from None


def save_outputs(
    path: PathLike, outputs: Sequence[Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write `output_<i>` where all devices agree, and `output_<i>.device_<d>` otherwise."""
    values = [output.contents.shards() for output in outputs]
    write_tensors(path, numbered("output", values), metadata)
