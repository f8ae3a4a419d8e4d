"""Which departures an output suffers from."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from ttrt.compare.limits import Limits
from ttrt.compare.outputs import OutputCheck
from ttrt.compare.source.account import Account
from ttrt.compare.source.arrangement import misses
from ttrt.compare.source.match import TOLERANCES, Match
from ttrt.compare.source.pairing import Pairing
from ttrt.ir.types import DType
from ttrt.stablehlo.trace import Data
from ttrt.tensor.shards import Shard, once_each

_ROUNDING = TOLERANCES[DType.FLOAT32]
_MOST_EXAMINED = 16
"""Kinds of departure whose effect is tried, each at the cost of a run of the source."""

# With a departure planted in the source, the share of an output's error that may be left.
_WHERE_IT_IS_PLAIN = 1.05  # The output is wrong for sure, and there may be several causes.
_AMID_ROUNDING = 0.7
_UNUSUAL = 2  # How many times the source's own rounding error makes an output worth a look.


def harmful_departures(
    pairing: Pairing, checks: Sequence[OutputCheck], limits: Limits
) -> list[Account]:
    """The first departure of each source op of each line, if an output suffers from those."""
    suspect = {} if limits.bounds_elements else dict(_beyond_rounding(pairing))
    suspect |= {check.index: _WHERE_IT_IS_PLAIN for check in checks if not check.passed}
    kinds: dict[object, list[Account]] = defaultdict(list)
    for match in pairing.alignment.departures if suspect else ():
        account = Account(match, pairing)
        kinds[account.line, account.step and account.step.title].append(account)
    examined = itertools.islice(kinds.values(), _MOST_EXAMINED)
    return [alike[0] for alike in examined if _are_harmful(alike, pairing, suspect)]


def _beyond_rounding(pairing: Pairing) -> Iterator[tuple[int, float]]:
    """The outputs that may hide a departure, which can stand out long before a limit is passed."""
    exact = None
    if not (pairing.source.is_float32 or pairing.is_recorded):
        exact = pairing.expected_with_less_rounding()
    for at, (output, expected) in enumerate(
        zip(pairing.outputs, pairing.expected_shards, strict=True)
    ):
        pairs = list(zip(output.contents.shards(), itertools.cycle(expected)))
        if not any(once_each(lambda x, y: misses(x, y, _ROUNDING).any(), pairs)):
            continue
        if pairing.roundings[at].dtype is DType.FLOAT32 and pairing.source.is_float32:
            yield at, _WHERE_IT_IS_PLAIN
        elif not exact or _is_unusual(*pairs[0], exact[at]):
            yield at, _AMID_ROUNDING


def _is_unusual(actual: Shard, expected: Shard, exact: Shard) -> bool:
    exact = exact.reshape(actual.shape)
    return _distance(actual, exact) > _UNUSUAL * _distance(expected, exact)


def _are_harmful(
    departures: Sequence[Account], pairing: Pairing, suspect: dict[int, float]
) -> bool:
    """Whether the source, given these errors, goes wrong in an output as the binary does.

    So a value that is later masked out is harmless, and so is one that a later op makes up for.
    """
    changes = {each.match.value: partial(_with_error, each.match) for each in departures}
    outputs = pairing.trace.outputs_with(changes)
    for at, share in suspect.items():
        type, explained = pairing.source.outputs[at], outputs[at][0]
        shards = pairing.recording.outputs[at].shards
        (actual,) = pairing.output_arrangements[at].to_source(shards, type, whole=True)
        expected = pairing.trace.outputs[at].data[0]
        is_changed = misses(explained, expected, _ROUNDING / 4).any()
        if is_changed and _distance(actual, explained) <= share * _distance(actual, expected):
            return True
    return False


def _with_error(departure: Match, data: Data) -> Data:
    """The source's own version of the value, wrong in the way that the binary's is."""
    held, wanted = departure.held, departure.wanted
    return [
        _planted(
            held[at % len(held)],
            wanted[at % len(wanted)],
            data[at % len(data)],
            departure.tolerance,
        )
        for at in range(max(len(held), len(data)))
    ]


def _planted(held: Shard, wanted: Shard, own: Shard, tolerance: float) -> Shard:
    wrong = misses(held, wanted, tolerance)
    if not own.is_floating_point():
        return held.long().where(wrong, own.long()).to(own.dtype)
    shifted = (own.double() + held.double() - wanted.double()).to(own.dtype)
    return shifted.where(shifted.isfinite(), held.where(wrong, own))


def _distance(one: Shard, other: Shard) -> float:
    """A NaN or Inf that only one side has counts for more than any finite error."""
    x, y = one.double(), other.double()
    gaps = (x - y).where((x != y) & ~(x.isnan() & y.isnan()), 0)
    return float(gaps.nan_to_num(1e100, 1e100, 1e100).norm())
