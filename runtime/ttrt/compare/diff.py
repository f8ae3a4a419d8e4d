"""Run two builds of one program on the same inputs, and find where they part."""

from collections.abc import Hashable, Iterator, Sequence

from ttrt.compare.findings import Comparison, Row
from ttrt.compare.intermediates import Intermediate, IntermediateHook, judge_devices
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import block_precision, check_values
from ttrt.compare.verdict import narrowest
from ttrt.errors import Error
from ttrt.executor.generate import generate_inputs
from ttrt.executor.hooks import Frame, OpEvent
from ttrt.executor.inputs import Input
from ttrt.executor.mesh import open_mesh
from ttrt.ir.program import Binary
from ttrt.ir.specs import spec_of
from ttrt.ir.types import mesh_text, squeezed
from ttrt.tensor.shards import Shard, Shards, distinct
from ttrt.tensor.tensor import Tensor

_SAME_WORK = {"linear": "matmul"}


def diff(
    first: Binary,
    second: Binary,
    inputs: Sequence[Input] | None = None,
    program: int | str = 0,
    *,
    limits: Limits | None = None,
    allow_native_code: bool = False,
) -> Comparison:
    """Compare `second` with `first`. Rows are those ops of `second` that `first` has too."""
    _require_same_interface(first, second, program)
    if inputs is None:
        inputs = generate_inputs(first, program, allow_native_code=allow_native_code)
    limits = limits or Limits()
    (wanted, theirs), (outputs, ours) = (
        _run(binary, inputs, program, allow_native_code) for binary in (first, second)
    )
    partners = {
        item.name: partner
        for key, items in ours.groups.items()
        if len(items) == len(theirs.groups.get(key, ()))  # Otherwise any pairing is a guess.
        for item, partner in zip(items, theirs.groups[key], strict=True)
    }
    rows = []
    for item in ours.items:
        if partner := partners.get(item.name):
            both = item._replace(precision=narrowest(item.precision, partner.precision))
            verdicts = judge_devices(both, dict(enumerate(partner.shards)), limits)
            rows.append(Row(item.op, item.result, verdicts, note=f"It lines up with {partner.op}"))
    precision = narrowest(block_precision(first), block_precision(second))
    checks = check_values(
        outputs, [output.contents.shards() for output in wanted], limits, precision
    )
    return Comparison(first.name, rows, checks, outputs)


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


def _run(
    binary: Binary, inputs: Sequence[Input], program: int | str, allow_native_code: bool
) -> tuple[list[Tensor], "_Lineage"]:
    lineage = _Lineage()
    shape = binary.program(program).mesh_shape
    with open_mesh(shape, allow_native_code=allow_native_code) as mesh:
        return mesh.submit(binary, inputs, program, hooks=[lineage]), lineage


class _Lineage(IntermediateHook):
    """Groups results by source location, op, shape, and the inputs that they derive from.

    Many ops share a location, and the inputs tell one layer's matmul from the next's. Weight
    preparation and changes of storage are left out, so a difference shows where it is first used.
    """

    def __init__(self) -> None:
        super().__init__()
        self.items: list[Intermediate] = []
        self.groups: dict[Hashable, list[Intermediate]] = {}
        self._sources: dict[int, tuple[int, Shard]] = {}  # A bit for each input, by shard.
        self._open_ops: list[int] = []
        self._open_caches = 0
        self._current = 0

    def before_program(self, frame: Frame) -> None:
        super().before_program(frame)
        for position, ref in enumerate(() if self._open_ops else frame.program.inputs):
            self._mark(frame.pool[ref.id], 1 << position)

    def before_op(self, event: OpEvent) -> None:
        sources = 0
        for ref in event.op.operands:
            for shard in distinct(event.frame.pool[ref.id]):
                sources |= self._sources.get(id(shard), (0,))[0]
        self._open_ops.append(sources)
        self._open_caches += event.op.name == "load_cached"

    def after_op(self, event: OpEvent) -> None:
        self._current = self._open_ops.pop()
        self._open_caches -= event.op.name == "load_cached"
        for ref in event.written:
            self._mark(event.frame.pool[ref.id], self._current)
        super().after_op(event)

    def on_result(self, item: Intermediate) -> None:
        op, spec = item.op, spec_of(item.op)
        if not (spec.steers or spec.copies or self._open_caches):
            name, shape = _SAME_WORK.get(op.name, op.name), squeezed(item.shards[0].shape)
            key = op.location, name, item.result, shape, self._current
            self.groups.setdefault(key, []).append(item)
            self.items.append(item)

    def _mark(self, value: Shards, sources: int) -> None:
        for shard in distinct(value):
            self._sources.setdefault(id(shard), (sources, shard))
