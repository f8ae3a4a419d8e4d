"""Which ops cost a program its accuracy: a ranking by their effect on the outputs."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ttrt.compare.controls import RepeatableRun
from ttrt.compare.coverage import computing_ops
from ttrt.compare.isolation import Isolation
from ttrt.compare.wording import counted, place, wrapped
from ttrt.errors import Error, abridged
from ttrt.executor.inputs import Inputs
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.locations import module_path, source_line
from ttrt.ir.program import Binary, Op
from ttrt.ir.types import ceil_div

_MOST_GROUPS = 32  # Each costs a run in float32.
_SEARCHED_GROUPS = 3
_VARIANT_ELEMENTS = 1 << 26  # What the variants of one pass may hold of the largest tensor.
_RESOLUTION = 1e-6  # The reference is in float32.

_Measure = Callable[[Sequence[Sequence[Op]]], list[float]]


@dataclass(frozen=True)
class Effect:
    ops: Sequence[Op]
    """One op, or all of one name, from one source line and kind of module if there are few."""
    error: float
    """What the outputs' error would be if no other op made any: RMS, as a share of their RMS."""
    worst: "Effect | None" = None
    """The one of these ops that was found to do most. Only the leading groups are searched."""

    @property
    def module(self) -> str | None:
        """The model's own name for where the ops are, with a * for numbers that differ."""
        paths = {module_path(op.location) for op in self.ops}
        paths = paths if len(paths) == 1 else set(map(_module_pattern, self.ops))
        return paths.pop() if len(paths) == 1 else None

    def __str__(self) -> str:
        first, at = self.ops[0], self._at()
        within = f" in {abridged(self.module, 80)}" if self.module else ""
        if len(self.ops) == 1:
            return f"{self.error:.1e}  {place(first)}{within}"
        text = f"{self.error:.1e}  {counted(len(self.ops), f'{first.name} op')}{at}{within}"
        if self.worst:
            error, name = str(self.worst).split("  ", 1)
            for said in (f" ({first.name})", at, within):
                name = name.replace(said, "", 1)
            text += f"; {error} from {name}"
        return text

    def _at(self) -> str:
        lines = {source_line(op.location) for op in self.ops}
        return f" at {abridged(line, 60)}" if len(lines) == 1 and (line := lines.pop()) else ""


@dataclass(frozen=True, repr=False)
class Ranking:
    total: float
    """The error of the real run. Errors that are independent add as squares."""
    effects: list[Effect]
    """The largest first. Ops with no measurable effect are left out."""

    def lines(self, most: int = 8) -> list[str]:
        if not self.effects:
            return [f"no op has a measurable effect on the outputs (error {self.total:.1e})"]
        heading = f"the outputs' RMS error is {self.total:.1e}; by themselves, these ops cause:"
        return [heading, *(line for each in self.effects[:most] for line in wrapped(str(each), 2))]

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def rank_ops(
    binary: Binary, inputs: Inputs, program: int | str = 0, *, mesh: Mesh | None = None
) -> Ranking:
    """Rank ops by the error that their own rounding causes in the outputs.

    The arithmetic is the mesh's, or else `chip`. The inputs are left as they are.
    """
    mesh = mesh or open_mesh(binary.program(program).mesh_shape, arithmetic="chip")
    if mesh.engine.grid.transport.ranks > 1:
        raise Error("rank_ops does not work under torchrun; run it in one process")
    ops = [op for op in computing_ops(binary, program) if _gives_floats(op)]
    largest = max((ref.type.volume for op in ops for ref in op.results), default=1)
    at_once = max(_VARIANT_ELEMENTS // max(largest * mesh.engine.grid.size, 1), 1)
    run, total = RepeatableRun(binary, inputs, program, mesh), 0.0

    def measure(groups: Sequence[Sequence[Op]]) -> list[float]:
        nonlocal total
        errors = []
        for start in range(0, max(len(groups), 1), at_once):
            isolation = Isolation(groups[start : start + at_once])
            run.submit([isolation])
            errors += isolation.effects
            total = isolation.total
        return errors

    effects = [each for each in _effects(ops, measure) if each.error >= _RESOLUTION]
    leading = effects[:_SEARCHED_GROUPS]
    for at, worst in enumerate(_worst_ops(leading, measure)):
        effects[at] = replace(effects[at], worst=worst if len(effects[at].ops) > 1 else None)
    return Ranking(total, effects)


def _gives_floats(op: Op) -> bool:
    return any(ref.dtype.is_float for ref in op.results or op.operands)


def _module_pattern(op: Op) -> str | None:
    path = module_path(op.location)
    return path and re.sub(r"(?<![^\W_])\d+\b", "*", path)


def _origin(op: Op) -> object:
    return op.name, source_line(op.location), _module_pattern(op)


def _grouped(ops: Sequence[Op], key: Callable[[Op], object]) -> list[list[Op]]:
    groups: dict[object, list[Op]] = {}
    for op in ops:
        groups.setdefault(key(op), []).append(op)
    return list(groups.values())


def _effects(ops: Sequence[Op], measure: _Measure) -> list[Effect]:
    """As finely as the budget allows: by op, or else by origin for the names that do most."""

    def ranked(groups: Sequence[Sequence[Op]], known: Sequence[Effect] = ()) -> list[Effect]:
        found = [*known, *map(Effect, groups, measure(groups))]
        return sorted(found, key=lambda each: -each.error)

    for key in (id, _origin):
        if len(groups := _grouped(ops, key)) <= _MOST_GROUPS:
            return ranked(groups)
    by_name = ranked(_grouped(ops, lambda op: op.name))
    whole: list[Effect] = []
    parts: list[list[Op]] = []
    for effect in by_name:
        groups = _grouped(effect.ops, _origin)
        if effect.error >= _RESOLUTION and 1 < len(groups) <= _MOST_GROUPS - len(by_name) - len(
            parts
        ):
            parts += groups
        else:
            whole.append(effect)
    return ranked(parts, whole) if parts else by_name


def _worst_ops(effects: Sequence[Effect], measure: _Measure) -> list[Effect]:
    """Narrow each group down to one op: split it into runs, and keep the run that does most."""
    found = list(effects)
    widths = [max(math.isqrt(len(each.ops)), 2) for each in effects]
    while unsettled := [at for at, each in enumerate(found) if len(each.ops) > 1]:
        runs = [(at, run) for at in unsettled for run in _runs(found[at].ops, widths[at] + 1)]
        measured = zip(runs, measure([run for _, run in runs]), strict=True)
        for (at, run), error in sorted(measured, key=lambda pair: pair[1]):
            found[at] = Effect(run, error)
    return found


def _runs(ops: Sequence[Op], count: int) -> list[Sequence[Op]]:
    length = ceil_div(len(ops), count)
    return [ops[start : start + length] for start in range(0, len(ops), length)]
