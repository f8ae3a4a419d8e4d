"""Inputs and outputs that are already sharded, but are declared with their whole shape.

Until May 2026, the compiler marked these with a `mesh_shard` of type identity, which passes its
operand on and only changes the declared shape. Every type in ttrt is that of one device's shard, so
here the whole shapes give way to the shards', and the program records how they were split.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ttrt.formats.ttnn.tensor_records import result_type_fields
from ttrt.ir.program import Op, Program, Sharding
from ttrt.ir.specs import spec_of
from ttrt.ir.types import MeshShape, Shape, TensorRef, TensorType

_Place = tuple[int, int]  # A program's index and a tensor's id.
_Split = tuple[Shape, Sharding | None]  # The shape on one device, and how it comes from the whole.


def localize(programs: Sequence[Program]) -> None:
    """Restate the identity `mesh_shard` ops of `programs`, and all that their shapes reach."""
    marks = [(p, op) for p in programs for op in p.ops if _is_mark(op)]
    if not marks:
        return
    neighbours: dict[_Place, list[_Place]] = defaultdict(list)
    for first, second in _same_values(programs):
        neighbours[first].append(second)
        neighbours[second].append(first)
    splits: dict[_Place, _Split] = {}
    for program, op in marks:
        whole, shard = _whole_and_shard(op)
        split = shard.shape, _sharding(op, whole.shape, shard.shape, program.mesh_shape)
        reached = [(program.index, whole.id)]
        if splits.get(reached[0], split) != split:
            op.unsupported = "its tensor is declared to be sharded in two different ways"
        for place in reached:
            if place not in splits:
                splits[place] = split
                reached += neighbours[place]
    for program in programs:
        _retype(program, splits)
        _pass_operands_on(program)


def _is_mark(op: Op) -> bool:
    return op.name == "mesh_shard" and not op.unsupported


def _whole_and_shard(op: Op) -> tuple[TensorRef, TensorRef]:
    pair = op["input"], op.results[0]
    return pair if op["shard_direction"] == "FullToShardShape" else pair[::-1]


def _sharding(op: Op, whole: Shape, shard: Shape, mesh_shape: MeshShape) -> Sharding | None:
    """What the op's `shard_dims` say, if they account for its shapes."""
    dims = op.fields["shard_dims"] or []
    dims = [-1, -1] if dims == [-1] else dims
    if len(dims) != 2 or max(dims) >= len(shard):
        return None
    joined = list(shard)
    for dim, length in zip(dims, mesh_shape, strict=True):
        if dim >= 0:
            joined[dim] *= length
    rows, columns = (dim if dim >= 0 else None for dim in dims)
    return (rows, columns) if tuple(joined) == whole else None


def _same_values(programs: Sequence[Program]) -> Iterator[tuple[_Place, _Place]]:
    """Pairs of tensors that hold the same elements, and so are sharded alike."""
    for program in programs:
        for op in program.ops:
            for index, ours, theirs in _passed(op, program, programs):
                for first, second in zip(ours, theirs, strict=False):
                    if first.shape == second.shape:
                        yield (program.index, first.id), (index, second.id)


def _passed(
    op: Op, program: Program, programs: Sequence[Program]
) -> Iterator[tuple[int, Sequence[TensorRef], Sequence[TensorRef]]]:
    """Tensors of `op`, beside those of some program that it copies them to or from."""
    spec = spec_of(op)
    if spec.copies:
        yield program.index, op.operands, op.results
    elif _only_stores(op):
        yield program.index, op.operands[:1], op.operands[1:]
    # A trace of those compilers takes its operands in the program that captures it.
    index = op.fields.get("capture_program_id", next(iter(op.callees), None))
    if index is not None and index < len(programs):
        yield index, op.operands, programs[index].inputs
        yield index, op.results[::-1], programs[index].outputs[::-1]


def _only_stores(op: Op) -> bool:
    return op.name in ("copy", "write_tensor")


def _retype(program: Program, splits: dict[_Place, _Split]) -> None:
    def split(ref: TensorRef) -> _Split:
        return splits.get((program.index, ref.id), (ref.shape, None))

    refs = {*program.inputs, *(ref for op in program.ops for ref in op.results)}
    local = {
        ref.id: TensorRef(ref.id, replace(ref.type, shape=split(ref)[0]))
        for ref in refs
        if split(ref)[0] != ref.shape
    }
    for op in program.ops:
        if not any(ref.id in local for ref in (*op.operands, *op.results)):
            continue
        _substitute(op, local)
        op.results = tuple(local.get(ref.id, ref) for ref in op.results)
        spec = spec_of(op)
        if op.name == "empty":  # A trace's slot.
            op.fields["shape"] = list(op.results[0].shape)
        elif not (spec.copies or spec.frees or op.callees or _only_stores(op) or _is_mark(op)):
            op.unsupported = op.unsupported or "it takes a sharded tensor for the whole one"
    program.input_shardings = tuple(split(ref)[1] for ref in program.inputs)
    program.output_shardings = tuple(split(ref)[1] for ref in program.outputs)
    program.inputs = tuple(local.get(ref.id, ref) for ref in program.inputs)
    program.outputs = tuple(local.get(ref.id, ref) for ref in program.outputs)


def _substitute(op: Op, replacements: dict[int, TensorRef]) -> None:
    """Change the operands of `op`."""

    def new(ref: TensorRef) -> TensorRef:
        return replacements.get(ref.id, ref)

    op.operands = tuple(map(new, op.operands))
    for name, value in op.fields.items():
        if isinstance(value, TensorRef | tuple):
            op.fields[name] = new(value) if isinstance(value, TensorRef) else tuple(map(new, value))


def _pass_operands_on(program: Program) -> None:
    """Make each mark a change of layout that changes nothing, and let its users take its operand.

    On a card the two are one buffer, so a write in place to the result must reach the operand.
    The operand lives until the last of their deallocations; the earlier ones free the results.
    """
    originals: dict[int, TensorRef] = {}
    unfreed: dict[int, list[TensorRef]] = defaultdict(list)
    for op in program.ops:
        _substitute(op, originals)
        if _is_mark(op):
            source, (result,) = op["input"], op.results
            if _is_one_buffer(source.type, result.type):
                op.results = (TensorRef(result.id, source.type),)
                originals[result.id] = source
                unfreed[source.id] += op.results
            op.name, op.fields = "to_layout", {"input": source}
            op.fields |= result_type_fields(op)
        elif spec_of(op).frees and op.operands and (others := unfreed[op.operands[0].id]):
            _substitute(op, {op.operands[0].id: others.pop()})
    program.outputs = tuple(originals.get(ref.id, ref) for ref in program.outputs)


def _is_one_buffer(source: TensorType, result: TensorType) -> bool:
    """The optimizer may declare the result elsewhere in the device's memory. Nothing moves it."""
    return source.on_device == result.on_device and source == replace(result, memory=source.memory)
