"""Check a program's outputs against expected ones, device by device."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ttrt.arithmetic.base import TORCH
from ttrt.compare import noise
from ttrt.compare.controls import RepeatableRun, by_key
from ttrt.compare.graph import Key, Returned
from ttrt.compare.jitter import Jitter, steps_of
from ttrt.compare.limits import FileLimits, Limits
from ttrt.compare.trial import Controls, Trial, settle
from ttrt.compare.verdict import Pair, Verdict, rounded_up, vacuity, worst_of
from ttrt.compare.wording import counted, packed, percent, wrapped
from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike
from ttrt.formats.tensors.files import write_tensors
from ttrt.formats.tensors.keys import numbered
from ttrt.formats.tensors.reading import read_outputs
from ttrt.ir.program import Program
from ttrt.ir.types import DType
from ttrt.tensor.shards import Shard, Shards, distinct, once_each, spread
from ttrt.tensor.tensor import Tensor

_DEVICES_LISTED, _CHECKS_SHOWN = 8, 4

Rerun = Callable[[Jitter | None], Returned]


@dataclass(frozen=True)
class OutputCheck:
    index: int
    verdicts: list[Verdict]
    """One for each device."""
    in_place: bool = False
    """Whether `index` is that of an input which the program writes to."""
    loses_precision: bool = False
    """Whether it passes with more error than a model of its inputs' types usually has."""

    @property
    def key(self) -> Key:
        return self.index, self.in_place

    @property
    def name(self) -> str:
        return _name(self.key)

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

    @property
    def warning(self) -> str | None:
        if not self.loses_precision:
            return None
        return f"rounding alone takes {self.name} off by {percent(self.verdict.metrics.rms)}"

    def lines(self, *, verbose: bool = False) -> list[str]:
        first, *rest = self._parts(verbose)
        return packed(first, rest)

    def _parts(self, verbose: bool) -> list[str]:
        worst, failing = self.verdict, [str(d) for d, each in enumerate(self.verdicts) if not each]
        first, *parts = worst.parts(verbose=verbose)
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
        return "; ".join(self._parts(verbose=True))


def check_lines(
    checks: Sequence[OutputCheck], *, verbose: bool = False, remedies: bool = True
) -> list[str]:
    """The worst first. A model with a cache has dozens of outputs, so the rest are counted."""
    ranked = sorted(checks, key=lambda check: check.verdict.badness, reverse=True)
    failing = [check for check in ranked if not check.passed]
    shown = ranked if verbose else failing[:_CHECKS_SHOWN] or ranked[:1]
    if not remedies:  # A looser limit is no cure for an op that is wrong.
        shown = [replace(x, verdicts=[replace(y, remedy="") for y in x.verdicts]) for x in shown]
    lines = [line for check in shown for line in check.lines(verbose=verbose)]
    if unseen := sorted(check.index for check in failing[len(shown) :]):
        lines += wrapped(
            f"{counted(len(unseen), 'more output')} failed: {', '.join(map(str, unseen))}"
        )
    if passing := sum(check.passed for check in ranked[len(shown) :]):
        lines.append(f"{counted(passing, 'more output')} passed")
    return lines


def check_outputs(
    run: RepeatableRun, outputs: Sequence[Tensor], expected: Sequence[Shards], limits: Limits
) -> list[OutputCheck]:
    if not outputs:
        raise Error("the program has no outputs, so nothing was compared")
    ours = by_key(outputs)
    return check_returned(ours, dict(zip(ours, expected, strict=True)), limits, run)


def check_returned(
    ours: Returned,
    theirs: Returned,
    limits: Limits,
    run: RepeatableRun | None,
    reference: Rerun | None = None,
) -> list[OutputCheck]:
    """`reference` runs the other side again, in case its rounding is the larger."""
    outputs, inputs = (run.program.outputs, run.program.inputs) if run else ((), ())
    usual = noise.narrowest(*(ref.dtype for ref in inputs))

    def trials_of(key: Key) -> list[Trial]:
        dtype = (inputs if key[1] else outputs)[key[0]].dtype if run else DType.FLOAT32
        count = max(len(spread(side[key], 1)) for side in (ours, theirs))
        pairs = list(zip(spread(ours[key], count), spread(theirs[key], count), strict=True))
        with located(_name(key)):
            return once_each(lambda x, y: Trial(Pair(x, y, limits, dtype)), pairs)

    def flat(rerun: Rerun, jitter: Jitter | None) -> list[Shard]:
        returned = {**ours, **rerun(jitter)}  # An input that a side leaves alone does not move.
        return [
            x for key, each in trials.items() for x in spread(returned[key], len(each))[: len(each)]
        ]

    def sides() -> Iterator[Controls]:
        pairs = (x.pair for x in everything if not x.pair.integers)
        narrower = (x.expected.dtype for x in pairs if x.expected.itemsize < x.actual.itemsize)
        precision = noise.narrowest(*map(noise.precision_of, narrower))
        steps = steps_of(run.mesh.arithmetic if run else TORCH, precision)
        for side in filter(None, (run.control if run else None, reference)):
            yield Controls(partial(flat, side), steps, not run or run.survey.decides)

    def check(key: Key, each: Sequence[Trial]) -> OutputCheck:
        verdicts = once_each(lambda x: x.pair.as_output(x.verdict), [(x,) for x in each])
        noisy = {x.pair for x in each if x.was_controlled and not x.pair.integers}
        loses_precision = all(verdicts) and not all(pair.by_dtype(usual) for pair in noisy)
        return OutputCheck(key[0], verdicts, key[1], loses_precision)

    trials = {key: trials_of(key) for key in theirs}
    everything = [trial for each in trials.values() for trial in each]
    settle(everything, sides())
    return _excuse_empty([check(key, each) for key, each in trials.items()])


def _excuse_empty(checks: list[OutputCheck]) -> list[OutputCheck]:
    """A program may have an output with no elements, if it has another that shows something."""
    if all(check.verdict.vacuity for check in checks):
        return checks
    return [
        replace(check, verdicts=[replace(x, reason=None, severity=0) for x in check.verdicts])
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


def _name(key: Key) -> str:
    index, in_place = key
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
