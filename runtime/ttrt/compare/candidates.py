"""Which values of the reference a result may stand for, going by locations and by the graph."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import or_

from ttrt.compare.graph import Graph, RunStep, RunValue
from ttrt.ir.program import Binary, Op

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"(?::\d+(?::\d+)?)?')
_LABEL = re.compile(r'"[^"]*#\d+"')
_LOCATED, _NEIGHBOURS = 10, 24  # How many of each are tried.
_SEARCHED = 160


def is_labelled(binary: Binary) -> bool:
    """Whether it has the locations that `ttrt compile` gives."""
    return any(_LABEL.search(op.location) for program in binary.programs for op in program.ops)


class Candidates:
    """A compiled op's location holds those of the ops that it came from, and more."""

    def __init__(self, graph: Graph) -> None:
        self._twins = graph.twins
        self._users: defaultdict[RunValue, list[RunValue]] = defaultdict(list)
        self._by_token: dict[str, dict[frozenset[str], list[RunValue]]] = defaultdict(dict)
        for value in graph.values:
            assert value.step
            for operand in dict.fromkeys(value.step.operands):
                self._users[operand].append(value)
            for location in {op.location for op in self.ops(value.step)}:
                if tokens := _tokens(location):
                    self._by_token[tokens[0]].setdefault(frozenset(tokens), []).append(value)

    def ops(self, step: RunStep) -> list[Op]:
        return [step.op, *self._twins.get(step, ())]

    def located(self, op: Op) -> list[RunValue]:
        tokens = dict.fromkeys(_TOKEN.findall(op.location))
        groups = (group for token in tokens for group in self._by_token.get(token, {}).items())
        return [value for needs, values in groups if needs <= tokens.keys() for value in values]

    def named_by(self, op: Op, step: RunStep) -> Op | None:
        """Of the ops that share a step, the one that `op` is located at."""
        tokens = set(_TOKEN.findall(op.location))
        named = (x for x in self.ops(step) if (needs := _tokens(x.location)) and tokens >= {*needs})
        return next(named, None)

    def likeliest(
        self, op: Op, inputs: int, anchors: Sequence[RunValue], fits: Callable[[RunValue], bool]
    ) -> list[RunValue]:
        """For a result of `op` that follows from these inputs, by way of these values."""
        anchors = sorted(anchors, key=_number, reverse=True)
        newest = _number(anchors[0]) if anchors else 0
        inputs = reduce(or_, (value.inputs for value in anchors), inputs)

        def remoteness(value: RunValue) -> tuple[bool, bool, int]:
            distance = _number(value) - newest
            return value.inputs != inputs, distance <= 0, abs(distance)

        located = sorted(dict.fromkeys(self.located(op)), key=remoteness)[:_LOCATED]
        after = itertools.islice(self._following([*located[:2], *anchors], inputs), _SEARCHED)
        neighbours = sorted(filter(fits, after), key=lambda value: value.inputs != inputs)
        found = filter(fits, dict.fromkeys([*located, *neighbours[:_NEIGHBOURS], *anchors]))
        return sorted(found, key=lambda value: value.inputs != inputs)

    def _following(self, values: Sequence[RunValue], inputs: int) -> Iterator[RunValue]:
        """What is computed from `values` with no other inputs than these, the nearest first."""
        found, seen = list(values), set(values)
        for value in found:
            for result in self._users.get(value, ()):
                if result not in seen and not result.inputs & ~inputs:
                    seen.add(result)
                    found.append(result)
                    yield result


def _tokens(location: str) -> list[str]:
    label = _LABEL.search(location)
    return [label[0]] if label else _TOKEN.findall(location)


def _number(value: RunValue) -> int:
    return value.step.number if value.step else -1
