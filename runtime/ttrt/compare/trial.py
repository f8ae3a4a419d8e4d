"""The verdict by control runs: as few of them as it takes to explain an error, or to give up."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import torch

from ttrt.compare import noise
from ttrt.compare.jitter import Jitter
from ttrt.compare.verdict import Pair, Verdict
from ttrt.errors import Error
from ttrt.tensor.shards import Shard

_BASIS = "control runs"
_PLAIN_RUNS, _MOST_PLAIN_RUNS = 3, 8
_WIDE_GAIN = 4  # Of the runs that show which decisions are nearly turned.
_PATIENCE, _MOST_PAIRS = 3, 16


class Controls(NamedTuple):
    run: Callable[[Jitter | None], Sequence[Shard]]
    """A tensor for each trial. With no jitter, those from which moves are measured."""
    steps: noise.Steps
    decides: bool = False
    """Whether floats are compared, sorted or made integers on the way."""


class Trial:
    """One pair of tensors, whose verdict improves as controls come in."""

    def __init__(self, pair: Pair, steps: noise.Steps = noise.STEPS) -> None:
        self.pair, self._step = pair, steps[pair.dtype]
        if pair.is_settled or pair.integers:
            self.verdict = pair.outright()
        else:
            least = noise.of_one_rounding(noise.as_rows(pair.expected), self._step)
            self.verdict = pair.against(least, "one rounding")

    @property
    def is_open(self) -> bool:
        return not (self.verdict or self.pair.is_settled)

    @property
    def was_controlled(self) -> bool:
        return self.verdict.basis == _BASIS

    @cached_property
    def _spread(self) -> noise.Spread:
        pair = self.pair
        return noise.Spread(pair.actual, pair.expected, self._step)

    @cached_property
    def _unexplained(self) -> Shard:
        return self.pair.actual.double() != self.pair.expected.double()

    def restart(self) -> None:
        vars(self).pop("_spread", None)

    def add(self, plain: Shard, control: Shard) -> None:
        self._spread.add(noise.difference(control, plain))
        self._judge()

    def _judge(self) -> Shard:
        errors = self._spread.apart_from_offsets(self.pair.errors)
        self.verdict = self.pair.against(self._spread.noise, _BASIS, errors)
        return errors

    def add_wide(self, plain: Shard, up: Shard, down: Shard) -> int:
        """From two opposite wide controls. Returns how many elements are still far off."""
        pair = self.pair
        if not pair.integers:
            self._spread.add_jumps(noise.difference(up, plain), noise.difference(down, plain))
            return int((self._judge().abs() > _WIDE_GAIN * self._spread.noise).sum())
        ours, theirs = pair.actual.double(), pair.expected.double()
        base, *others = (x.to(pair.actual.dtype).double() for x in (plain, up, down))
        reach = torch.maximum(*((x - base).abs() for x in others))
        # A tie of two is turned one way only, to the other's value. Among more, any may win.
        among_many = (
            (others[0] != base) & (others[1] != base) & ((ours - theirs).abs() <= 2 * reach)
        )
        turned = [(x != base) & ((x == theirs) | (x == ours)) for x in others]
        self._unexplained &= ~(among_many | turned[0] | turned[1])
        if not (count := int(self._unexplained.sum())):
            self.verdict = Verdict(pair.metrics, pair.limits, None, 1, _BASIS, integers=True)
        return count


def settle(trials: Sequence[Trial], sides: Iterable[Controls]) -> list[Verdict]:
    """An error passes if the controls of either side explain it. A trial may be listed twice."""
    for controls in sides if _open(trials) else ():
        plain = controls.run(None)
        for trial in trials:
            trial.restart()
        _run_plain(trials, controls, plain)
        if controls.decides:
            _run_wide(trials, controls, plain)
        if not _open(trials):
            break
    return [trial.verdict for trial in trials]


def _open(trials: Sequence[Trial]) -> dict[Trial, int]:
    return {trial: at for at, trial in enumerate(trials) if trial.is_open}


def _run_plain(trials: Sequence[Trial], controls: Controls, plain: Sequence[Shard]) -> None:
    """A channel's rounded scale is one draw in each run, and among many channels, some have only
    small ones at first. So a near miss gets more runs."""
    for seed in range(_MOST_PLAIN_RUNS):
        floats = {trial: at for trial, at in _open(trials).items() if not trial.pair.integers}
        worst = max((trial.verdict.severity for trial in floats), default=0)
        if not floats or (seed >= _PLAIN_RUNS and worst > _WIDE_GAIN):
            return
        with suppress(Error):  # A control can drift to an index that the real run never uses.
            moved = controls.run(Jitter(seed, 1, controls.steps))
            for trial, at in floats.items():
                trial.add(plain[at], moved[at])


def _run_wide(trials: Sequence[Trial], controls: Controls, plain: Sequence[Shard]) -> None:
    """Go on for as long as they keep explaining more."""
    fewest, idle = None, 0
    for seed in range(_MOST_PAIRS):
        if idle == _PATIENCE or not (pending := _open(trials)):
            return
        idle += 1
        with suppress(Error):
            up, down = (
                controls.run(Jitter(seed, g, controls.steps)) for g in (_WIDE_GAIN, -_WIDE_GAIN)
            )
            left = sum(x.add_wide(plain[at], up[at], down[at]) for x, at in pending.items())
            if fewest is not None and left < 0.75 * fewest:
                idle = 0
            fewest = left
