"""How a result that lines up with the source is told: its row, and if it departs, a sentence."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import torch

from ttrt.compare.findings import Finding, Row
from ttrt.compare.limits import Limits
from ttrt.compare.source.arrangement import scale_of
from ttrt.compare.source.match import Match
from ttrt.compare.source.pairing import Pairing
from ttrt.compare.source.recording import Result
from ttrt.compare.verdict import Verdict, judge_shards
from ttrt.errors import abridged
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op
from ttrt.ir.specs import spec_of
from ttrt.stablehlo.module import origin_of
from ttrt.stablehlo.program import Step
from ttrt.stablehlo.trace import Data, Node
from ttrt.tensor.shards import Shard, once_each

_MOST_LISTED = 8
_COMMON = re.compile(r"stablehlo\.(add|multiply|convert|constant|reshape|broadcast_in_dim)")
"""Source ops that say little about what a group of them computes."""


@dataclass(frozen=True)
class Departure(Finding):
    line: str | None = None

    @property
    def source(self) -> str | None:
        """From the source itself, since a compiled op may have lost its location."""
        return self.line


class Account:
    def __init__(self, match: Match, pairing: Pairing) -> None:
        self.match, self._pairing = match, pairing
        self._varying = [step for step in match.steps if step.inputs]
        self._result = self._culprit() if match.departs else match.result
        (self._op,) = _ops([self._result])

    @cached_property
    def step(self) -> Step | None:
        """The source op that the op is located at, or else the last that it should have done."""
        likeliest = self.match.narrowed or self._located or self.match.nodes
        nodes = [each for node in likeliest if (each := node.computing)]
        if self.match.departs:
            nodes = [node for node in nodes if not _COMMON.fullmatch(node.step.name)] or nodes
        return self._step(nodes[-1]) if nodes else None

    @cached_property
    def _located(self) -> list[Node]:
        located = self._pairing.alignment.located(self._result) if self.match.departs else []
        return [node for node in self.match.nodes if node in located]

    @property
    def is_located(self) -> bool:
        """Whether the op's own location bears out what it is taken to stand for."""
        return self.is_certain and bool(self._located)

    @property
    def line(self) -> str | None:
        return source_line(self.step.location) if self.step else None

    @cached_property
    def row(self) -> Row:
        match = self.match
        held = match.arrangement.held(match.result.shards, match.value.type)

        def verdicts(data: Data, tolerance: float | None) -> dict[int, Verdict]:
            def judge(actual: Shard, wanted: Shard) -> Verdict:
                limits = _limits(wanted, tolerance)
                return judge_shards(actual, wanted, limits, match.result.rounding)

            pairs = zip(held, match.arrangement.wanted(data, len(held)), strict=True)
            return dict(enumerate(once_each(judge, list(pairs))))

        accumulated, own = verdicts(match.value.data, None), verdicts(match.wanted, match.tolerance)
        note = (
            f"In the source, {abridged(self.step.title, 80)}{_within(self.step)}"
            if self.step
            else ""
        )
        return Row(self._op, self._result.index, accumulated, own, note)

    @cached_property
    def finding(self) -> Finding:
        found = self.row.finding("own")
        return Departure(found.row, found.device, found.kind, found.verdict, self.line)

    @property
    def is_certain(self) -> bool:
        """Whether the ops since the last values that agree come from a single line."""
        if self.match.stand_in:
            return self._overwrites
        computing = _ops(step for step in self._varying if step.computes)
        lines = {source_line(op.location) for op in computing} - {None}
        return self.match.confirmed and self.step is not None and len(lines) <= 1

    @property
    def suspects(self) -> list[Op]:
        steps = filter(None, [self.match.stand_in, *self._varying])
        return [self._op] if self.is_certain else _ops(steps)

    @property
    def sentence(self) -> str:
        if self.step and (self.is_certain or self.match.stand_in):
            place = f"{self.line}: " if self.line else ""
            op, step = _named(self._op), f"{abridged(self.step.title, 80)}{_within(self.step)}"
            if self.match.stand_in:
                verb = "overwrites" if self._overwrites else "gets another value in place of"
                return f"{place}{op} {verb} the result of {step}"
            fused = "the activation fused into " if self.match.narrowed else ""
            return f"{place}{fused}{op} departs from {step}"
        first, last = self.suspects[0], self.suspects[-1]
        lines = _listed(filter(None, (source_line(step.location) for step in self._steps())))
        ops = (
            f"in {_named(first)}"
            if first is last
            else f"between {_named(first)} and {_named(last)}"
        )
        return f"the binary departs from its source {ops}{f', from {lines}' if lines else ''}"

    def evidence(self) -> list[str]:
        verdict, op = self.finding.verdict, self._op
        device = f" on device {self.finding.device}" if len(self.row.own) > 1 else ""
        became = _listed(map(_named, _ops(self._varying)))
        function = "" if op.program == self._pairing.program.name else f" --function {op.program}"
        names = (
            _listed(abridged(step.title.removeprefix("stablehlo."), 80) for step in self._steps())
            or "value"
        )
        lines = {source_line(step.location): None for step in self._steps()}
        spread = f", at {_listed(filter(None, lines))}," if len(lines) > 1 else ""
        element = f"element {verdict.element or verdict.metrics.worst}{device}"
        cut = f"to cut it out, give `ttrt extract` the source and --ops {op.index}{function}"
        if self.match.stand_in:
            return [f"so in {_named(_ops([self.match.result])[0])}, {element}", cut]
        return [
            f"on operands that agree, {element}",
            f"the source's {names}{spread} became {became}",
            cut,
        ]

    @property
    def _overwrites(self) -> bool:
        """Whether the value that is used in error was written in place."""
        op = self.match.stand_in and self.match.stand_in.op
        return bool(op and spec_of(op).writes)

    def _culprit(self) -> Result:
        """The last step that computes, since those after it only move its error about."""
        if self.match.stand_in and self._overwrites:
            return self.match.stand_in
        computing = [step for step in self._varying if step.computes]
        return computing[-1] if computing else self.match.result

    def _step(self, node: Node) -> Step:
        """Of the source ops that compute the same thing, the one that the op is located at."""
        if len(node.steps) == 1:
            return node.step
        line = source_line(self._op.location)
        return next((step for step in node.steps if source_line(step.location) == line), node.step)

    def _steps(self) -> list[Step]:
        """The source ops that the result should have done, but for those on constants."""
        nodes = [node for node in self.match.nodes if node.results[0].inputs] or self.match.nodes
        return [self._step(node) for node in nodes if not node.step.blocks]


def _limits(wanted: Shard, tolerance: float | None) -> Limits:
    if tolerance is None or not wanted.is_floating_point():
        return Limits()
    tiny = torch.finfo(torch.float32).tiny
    return Limits(rtol=tolerance, atol=tolerance * scale_of(wanted) + tiny)


def _ops(results: Iterable[Result]) -> list[Op]:
    return list(dict.fromkeys(result.op for result in results if result.op))


def _named(op: Op) -> str:
    program = "" if op.program == "main" else f" of {abridged(op.program, 40)}"
    return f"ttnn.{abridged(op.name, 40)} (op {op.index}{program})"


def _within(step: Step) -> str:
    """The module's path and operator for PyTorch, or the scopes for JAX."""
    name = origin_of(step.location).name.partition("#")[0]
    path, _, operator = name.rpartition("/")
    if operator.startswith("aten."):
        return f", for {abridged(operator, 60)}" + (f" in {abridged(path, 100)}" if path else "")
    scopes = [scope for scope in path.split("/") if scope and not scope.startswith("jit(")]
    return f", in {abridged('/'.join(scopes), 100)}" if scopes else ""


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return ", ".join(distinct[:_MOST_LISTED]) + more
