"""Run two builds of one program on the same inputs, and find where they part."""

from collections.abc import Iterator
from dataclasses import replace

from ttrt.arithmetic.base import Arithmetic
from ttrt.compare.checker import Checker, Expected
from ttrt.compare.findings import Comparison, Row
from ttrt.compare.intermediates import Intermediate
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import OutputCheck, check_output, excuse_empty
from ttrt.compare.pairing import Build, Pairing, Pass
from ttrt.compare.rounding import Rounding, merged
from ttrt.compare.wording import place
from ttrt.errors import Error
from ttrt.executor.generate import generate_inputs
from ttrt.executor.inputs import Inputs
from ttrt.executor.mesh import open_mesh
from ttrt.formats.tensors.spool import TensorSpool
from ttrt.ir.dataflow import Value
from ttrt.ir.program import Binary
from ttrt.ir.types import mesh_text
from ttrt.tensor.shards import Shard, once_each, spread


def diff(
    first: Binary,
    second: Binary,
    inputs: Inputs | None = None,
    program: int | str = 0,
    *,
    limits: Limits | None = None,
    allow_native_code: bool = False,
    arithmetic: str = "torch",
) -> Comparison:
    """Compare `second` with `first`. Rows are those ops of `second` that `first` has too."""
    _require_same_interface(first, second, program)
    if inputs is None:
        inputs = generate_inputs(first, program, allow_native_code=allow_native_code)
    builds = [Build(binary, binary.program(program)) for binary in (first, second)]
    pairing, written = Pairing(*builds), {at for build in builds for at in build.updated}
    shape = first.program(program).mesh_shape
    with open_mesh(shape, allow_native_code=allow_native_code, arithmetic=arithmetic) as mesh:
        theirs = _FirstRun(builds[0], pairing, written)
        mesh.submit(first, inputs, program, hooks=[theirs])
    with open_mesh(shape, allow_native_code=allow_native_code, arithmetic=arithmetic) as mesh:
        ours = _SecondRun(builds[1], theirs, limits, mesh.engine.arithmetic_for(second))
        outputs = mesh.submit(second, inputs, program, hooks=[ours])
    if not (checks := ours.checks()):
        raise Error("the program has no outputs, so nothing was compared")
    return ours.compared(first.name, checks, outputs)


def _require_same_interface(first: Binary, second: Binary, program: int | str) -> None:
    def interface(binary: Binary) -> Iterator[str]:
        chosen = binary.program(program)
        yield f"a {mesh_text(chosen.mesh_shape)} mesh"
        for role, refs in (("input", chosen.inputs), ("output", chosen.outputs)):
            yield f"{len(refs)} {role}{'s' * (len(refs) != 1)}"
            yield from (f"{role} {at} of shape {list(ref.shape)}" for at, ref in enumerate(refs))

    for theirs, ours in zip(interface(first), interface(second), strict=True):
        if theirs != ours:
            raise Error(
                f"these are not two builds of one program: {first.name} has {theirs}, "
                f"and {second.name} has {ours}"
            )


class _FirstRun(Checker):
    """Keeps on disk the results that the second build will be checked against."""

    def __init__(self, build: Build, pairing: Pairing, written: set[int]) -> None:
        super().__init__()
        self.build, self.pairing, self.watched_inputs = build, pairing, written
        self.kept: dict[Pass, tuple[list[str], Rounding]] = {}
        self._spool = TensorSpool()

    def expected(self, item: Intermediate) -> Expected:
        def keep(shard: Shard) -> str:
            self._spool[key := str(len(self._spool))] = shard
            return key

        made = self.build.next_value(item.op, item.result)
        if made and made[0] in self.pairing.wanted:
            self.kept[made] = once_each(keep, [(shard,) for shard in item.shards]), item.rounding
        return {}

    def read(self, keys: list[str]) -> Expected:
        shards = {key: self._spool[key] for key in set(keys)}
        return {device: shards[key] for device, key in enumerate(keys)}


class _SecondRun(Checker):
    def __init__(
        self, build: Build, first: _FirstRun, limits: Limits | None, arithmetic: Arithmetic
    ) -> None:
        super().__init__(limits, arithmetic)
        self.watched_inputs, self.lineage.alike = first.watched_inputs, first.pairing.alike
        self._build, self._first, self._pairing = build, first, first.pairing
        self._partner: Value | None = None
        self._their_rounding = Rounding()

    def expected(self, item: Intermediate) -> Expected:
        value, passes = self._build.next_value(item.op, item.result) or (None, 0)
        self._partner = self._pairing.partners.get(value) if value else None
        if not self._partner or (self._partner, passes) not in self._first.kept:
            return {}
        keys, self._their_rounding = self._first.kept.pop((self._partner, passes))
        return self._first.read(keys)

    def rounding(self, item: Intermediate) -> Rounding:
        return merged([item.rounding, self._their_rounding])

    def annotate(self, row: Row) -> None:
        partner = self._partner and self._partner.producer
        assert partner
        row.note = row.note or f"It lines up with {place(partner.op)}"
        row.unmatched = () if row.passed else self._pairing.unmatched(partner.operands)

    def checks(self) -> list[OutputCheck]:
        checks, build = [], self._first.build
        for ours, theirs in zip(self.returned, self._first.returned, strict=True):
            at, in_place = ours.position, ours.in_place
            rounding = merged([ours.rounding, theirs.rounding])
            rounding = rounding._replace(scores=ours.rounding.scores)
            check = check_output(
                at, spread(ours.value, 1), theirs.value, self.limits, rounding, in_place=in_place
            )
            last = build.updated.get(at, build.inputs[at]) if in_place else build.outputs[at]
            checks.append(replace(check, unmatched=self._pairing.unmatched([last])))
        return excuse_empty(checks)
