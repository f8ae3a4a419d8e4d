"""Cut ops out of a program as a saved case, with the operands that they got in a run."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from ttrt.cases.cutting import Cutout
from ttrt.cases.writing import CaseContents
from ttrt.compare.candidates import is_labelled
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.section import Section
from ttrt.compare.stages import compare_stages
from ttrt.errors import Error
from ttrt.executor.hooks import Hook, OpEvent
from ttrt.formats.binaries.writing import to_bytes
from ttrt.formats.flatbuffers.schema import Schema
from ttrt.ir.program import Binary, Op
from ttrt.ir.types import TensorRef
from ttrt.tensor.shards import Shard, spread

if TYPE_CHECKING:
    from ttrt.stablehlo.program import Source


class Extract(NamedTuple):
    ops: Sequence[Op]
    contents: CaseContents


def extract(run: RepeatableRun, ops: Sequence[Op], schema: Schema | None = None) -> Extract:
    """The expected outputs are ttrt's. Ops that run several times are taken in their first pass."""
    cut = _cut(run.binary, ops)
    watcher = _Operands(cut)
    with suppress(_Enough):
        run.submit([watcher])
        raise Error(f"{cut.ops[0]} does not run on these inputs, so it has no operands to save")
    binary, inputs = cut.binary(cut.outputs), [watcher.values[ref] for ref in cut.inputs]
    outputs = run.mesh.submit(binary, [list(shards) for shards in inputs])
    expected = [output.contents.shards() for output in outputs]
    return Extract(cut.ops, CaseContents(to_bytes(binary, schema), inputs, expected))


def extract_with_source(
    run: RepeatableRun, ops: Sequence[Op], source: "Source | Binary", schema: Schema | None = None
) -> Extract:
    """The expected outputs are the source's, so the ops are widened to values that it has too."""
    section = Section(_cut(run.binary, ops).ops)
    compare_stages(
        source, run.binary, run.inputs, run.program.index, mesh=run.mesh, on_match=section.note
    )
    cut, expected, text = _cut(run.binary, section.ops), section.expected(), None
    if not isinstance(source, Binary):
        from ttrt.stablehlo.excerpt import excerpt

        text = excerpt(source, *section.source_ops(), labelled=is_labelled(run.binary))
    data = to_bytes(cut.binary(list(expected)), schema)
    contents = CaseContents(
        data, section.inputs(cut.inputs), list(expected.values()), section.tolerance, text
    )
    return Extract(cut.ops, contents)


def _cut(binary: Binary, ops: Sequence[Op]) -> Cutout:
    (program,) = (program for program in binary.programs if ops[0] in program.ops)
    cut = Cutout(binary, program, set(ops))
    if not cut.outputs:
        raise Error(f"{ops[0]} gives no tensor, so there is nothing to check; choose other ops")
    return cut


class _Enough(Exception):
    """Ends the run, so that an op that fails later does not matter."""


class _Operands(Hook):
    sees_cached_ops = True

    def __init__(self, cut: Cutout) -> None:
        self._ops, self._last = set(cut.ops), cut.ops[-1]
        self.values: dict[TensorRef, tuple[Shard, ...]] = {}
        self._wanted = set(cut.inputs)

    def before_op(self, event: OpEvent) -> None:
        if event.op in self._ops:
            for ref in self._wanted.intersection(event.op.operands):
                value = event.frame.pool[ref.id]
                self.values.setdefault(ref, spread(value, event.frame.grid.size))
        if event.op is self._last:
            raise _Enough
