"""Find the first stage of a compilation that computes something else."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ttrt.compare.findings import Comparison
from ttrt.compare.limits import Limits
from ttrt.compare.stages import compare_stages
from ttrt.errors import Error, UnsupportedError, located
from ttrt.files import PathLike
from ttrt.ir.program import Binary, Program
from ttrt.stablehlo.binary import STUB
from ttrt.tensor.shards import Shard
from ttrt.triage.stages import Stage, find_graphs
from ttrt.triage.wholes import stated_placements, values_for, whole_inputs, whole_shapes


@dataclass
class Bisection:
    """It is true if the last stage that runs agrees with the first."""

    stages: list[Stage]
    agreeing: list[Stage] = field(default_factory=list)
    """Those that were found to compute what the first that runs does, starting with that one."""
    first_wrong: Stage | None = None
    comparison: Comparison | None = None
    """Of `first_wrong` with the stage before it. Its `cause` is the op."""
    passed_over: dict[Stage, str] = field(default_factory=dict)
    """Those that could not run, and why."""

    def __bool__(self) -> bool:
        return self.first_wrong is None

    @property
    def last_right(self) -> Stage:
        return max(self.agreeing, key=self.stages.index)

    @property
    def suspects(self) -> list[Stage]:
        """The stages of which one is the first to go wrong. All but the last could not run."""
        if self.first_wrong is None:
            return []
        start, stop = map(self.stages.index, (self.last_right, self.first_wrong))
        return self.stages[start + 1 : stop + 1]

    @property
    def reason(self) -> str:
        """The answer, in one sentence."""
        right, wrong = self.last_right.name, [stage.name for stage in self.suspects]
        if not wrong:
            later = self.stages[self.stages.index(self.last_right) + 1 :]
            unchecked = f", but {later[-1].name} could not run" if later else ""
            return f"{right} computes what {self.agreeing[0].name} does{unchecked}"
        if wrong[1:]:
            return f"it is right {_at(right)} and wrong {_at(wrong[-1])}; none between could run"
        if wrong[0].startswith("after ") and right.startswith(("before ", "after ")):
            return f"the pass {wrong[0].removeprefix('after ')} makes it go wrong"
        return f"it first goes wrong {_at(wrong[0])}, and is still right {_at(right)}"


def _at(name: str) -> str:
    return name if name.startswith(("before ", "after ")) else f"in {name}"


def bisect(
    path: PathLike,
    *,
    inputs: Sequence[PathLike] = (),
    seed: int = 0,
    graph: int | None = None,
    limits: Limits | None = None,
    on_stage: Callable[[Stage, str], None] = lambda *_: None,
) -> Bisection:
    """Bisect the stages in an export folder or a log. `graph` chooses among several, from 1.

    `on_stage` is told of each stage that has been tried, and what came of it.
    """
    graphs = find_graphs(path)
    with located(os.fspath(path)):
        if (graph is None and len(graphs) > 1) or not 0 < (graph or 1) <= len(graphs):
            raise Error(f"it holds {len(graphs)} graphs; choose one with --graph, counting from 1")
        return Bisector(graphs[(graph or 1) - 1], limits, on_stage, inputs, seed).run()


@dataclass
class Bisector:
    stages: list[Stage]
    limits: Limits | None = None
    on_stage: Callable[[Stage, str], None] = lambda *_: None
    files: Sequence[PathLike] = ()
    seed: int = 0
    wholes: Sequence[Shard] | None = None
    """The inputs, if they come neither from files nor from the seed."""

    def __post_init__(self) -> None:
        self._found = Bisection(self.stages)
        self._loaded: dict[Stage, Binary] = {}

    def run(self, last: Comparison | None = None) -> Bisection:
        """`last` is that of the last stage, if it is known to have failed."""
        found, first = self._found, next(filter(self._loads, self.stages), None)
        candidates = self.stages[self.stages.index(first) + 1 :] if first else []
        if first:
            found.agreeing.append(first)
            self.on_stage(first, "the reference")
        if last is not None and candidates:
            found.first_wrong, found.comparison = candidates.pop(), last
        # The last comes first, since there is nothing to look for if it agrees.
        while candidates and (found.first_wrong or len(found.agreeing) == 1):
            at = len(candidates) // 2 if found.first_wrong else len(candidates) - 1
            stage = candidates.pop(at)
            if (comparison := self._compared(found.agreeing[0], stage)) is None:
                continue
            self.on_stage(stage, "agrees" if comparison else "differs")
            if comparison:
                found.agreeing.append(stage)
                del candidates[:at]
            else:
                found.first_wrong, found.comparison = stage, comparison
                del candidates[at:]
        if found.first_wrong is None and len(found.agreeing) < 2:
            reasons = "".join(
                f". {x.name}: {why}" for x, why in list(found.passed_over.items())[:2]
            )
            raise Error(f"it takes two stages that run, and it has {len(found.agreeing)}{reasons}")
        if last is None and found.first_wrong and found.last_right is not first:
            nearest = self._compared(found.last_right, found.first_wrong)
            if nearest is not None and nearest.cause:  # It names the op before, and the one after.
                found.comparison = nearest
        return found

    def _loads(self, stage: Stage) -> bool:
        try:
            if stage not in self._loaded:
                binary = stage.load()
                if binary.notice and STUB in binary.notice:
                    raise UnsupportedError(f"it is {STUB}")
                binary.require_supported(self._program(binary))
                self._loaded[stage] = binary
        except Error as error:
            self._pass_over(stage, error)
        return stage in self._loaded

    def _pass_over(self, stage: Stage, error: Error) -> None:
        self._found.passed_over[stage] = why = str(error).removeprefix(f"{stage.place}: ")
        self.on_stage(stage, f"cannot run: {why}")

    def _program(self, binary: Binary) -> Program:
        """The first stage's, by its name. A pass may print a function that it calls, alone."""
        if not self._loaded:
            return binary.programs[0]
        return binary.program(next(iter(self._loaded.values())).programs[0].name)

    @cached_property
    def _wholes(self) -> Sequence[Shard]:
        """Files may hold what a device is given, which an early stage does not know of."""
        binary = self._loaded[self._found.agreeing[0]]
        if self.wholes is not None:
            return self.wholes
        try:
            return whole_inputs(binary, binary.programs[0], self.files, self.seed)
        except Error as error:
            last = next(filter(self._loads, reversed(self.stages)))
            if not self.files or self._loaded[last] is binary:
                raise
            program, shapes = self._program(self._loaded[last]), whole_shapes(binary.programs[0])
            try:
                return whole_inputs(self._loaded[last], program, self.files, self.seed, shapes)
            except Error:
                raise error from None

    def _compared(self, reference: Stage, stage: Stage) -> Comparison | None:
        if not self._loads(stage):
            return None
        first, second, wholes = self._loaded[reference], self._loaded[stage], self._wholes
        try:
            program = self._program(second)
            values = values_for(
                program, wholes, stated_placements(self._loaded[self._found.agreeing[0]])
            )
            return compare_stages(first, second, values, program.index, limits=self.limits)
        except Error as error:
            self._pass_over(stage, error)
            return None
