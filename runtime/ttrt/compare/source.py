"""StableHLO as a graph of values, each step of which XLA runs. Loops are unrolled."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import torch

from ttrt import limits
from ttrt.compare.graph import Graph, RunStep, RunValue, computed, held, replay
from ttrt.compare.jitter import Rounding, terms_of
from ttrt.compare.noise import narrowest, precision_of
from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.ir.program import Op
from ttrt.ops.binding import Compute
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, once_each, spread, zip_shards

if TYPE_CHECKING:  # It needs JAX.
    from ttrt.stablehlo.program import Source, SourceBlock, SourceStep, Type

STABLEHLO_OP = "stablehlo"
"""The one op of a program that was loaded from StableHLO."""

_COPIES = re.compile(
    r"\w+\.(reshape|transpose|broadcast_in_dim|convert|constant|slice|concatenate)"
)
_DECIDES = re.compile(r"\w+\.(compare|floor|ceil|round_\w+|sign|remainder|sort|top_k)")
_ROUNDS_NOTHING = re.compile(
    r"\w+\.(select|maximum|minimum|clamp|abs|negate|pad|reverse|gather|dynamic_\w+|all_gather"
    r"|all_to_all|collective_\w+)"
)
_PRODUCTS = re.compile(r"\w+\.(dot|dot_general|convolution)")
_REDUCTIONS = re.compile(r"\w+\.(reduce|reduce_window|all_reduce|reduce_scatter)")
_ARITHMETIC: dict[str, Callable[..., Shard]] = {
    name: getattr(torch, name) for name in ("add", "subtract", "multiply", "divide")
}
_FLOATS = {torch.float32, torch.bfloat16}


def graph_of(source: "Source", inputs: Sequence[Shard], *, labelled: bool = False) -> Graph:
    """With `labelled`, ops have the locations that `ttrt compile` gives them."""
    body, unrolling = source.body(labelled=labelled), _Unrolling(source)
    typed = enumerate(zip(body.types, inputs, strict=True))
    values = [_value(type, 1 << at, shards=data) for at, (type, data) in typed]
    outputs = unrolling.block(body, values, {})
    returned = {(at, False): value for at, value in enumerate(outputs)}
    return Graph(values, unrolling.values, returned, unrolling.twins, "source", _title)


def graph_inside(op: Op, operands: Sequence[Shards]) -> Graph:
    """Of the op `stablehlo`. It returns the op's results, as the devices hold them."""
    function = op["function"]
    graph = graph_of(function.source, function.whole_inputs(operands))
    returned = {}
    for (key, whole), port, ref in zip(
        graph.returned.items(), function.outputs, op.results, strict=True
    ):
        split = partial(lambda port, x: [port.shards(x)], port)
        step = RunStep(op, len(graph.values), [whole], split, Rounding(), False)
        returned[key] = RunValue(
            ref.shape, CARRIERS[ref.dtype], narrowest(ref.dtype), whole.inputs, step
        )
    return graph._replace(values=[*graph.values, *returned.values()], returned=returned)


def _title(op: Op) -> str:
    """With the module's path and operator for PyTorch, or the scopes for JAX."""
    from ttrt.stablehlo.module import origin_of

    title, name = abridged(op.origin, 80), origin_of(op.location).name.partition("#")[0]
    path, _, operator = name.rpartition("/")
    if operator.startswith("aten."):
        return f"{title}, for {abridged(operator, 60)}" + f" in {abridged(path, 100)}" * bool(path)
    scopes = "/".join(x for x in path.split("/") if x and not x.startswith("jit("))
    return f"{title}, in {abridged(scopes, 100)}" if scopes else title


class _Unrolling:
    def __init__(self, source: "Source") -> None:
        self.values: list[RunValue] = []
        self.twins: defaultdict[RunStep, list[Op]] = defaultdict(list)
        self._devices, self._name = source.devices, source.function
        self._made: dict[object, list[RunValue]] = {}
        self._steering: dict[RunStep, Sequence[Shards]] = {}  # What its path has depended on.
        self._steps = 0

    def block(
        self, block: "SourceBlock", arguments: Sequence[RunValue], scope: dict[int, RunValue]
    ) -> list[RunValue]:
        scope.update(zip(block.arguments, arguments, strict=True))
        self._steps += len(block.steps) + 1
        if self._steps > limits.OPS:
            raise Error(f"its loops run past the limit of {limits.OPS:,} ops")
        for step in block.steps:
            results = self._step(step, [scope[each] for each in step.operands], scope)
            scope.update(zip(step.results, results, strict=True))
        return [scope[each] for each in block.returned]

    def _step(
        self, step: "SourceStep", operands: list[RunValue], scope: dict[int, RunValue]
    ) -> list[RunValue]:
        match step.name:
            case "stablehlo.while":
                condition, body = step.blocks
                while self._scalar(self.block(condition, operands, scope)[0]):
                    operands = self.block(body, operands, scope)
                return operands
            case "stablehlo.if":
                return self.block(step.blocks[not self._scalar(operands[0])], [], scope)
            case "stablehlo.case":
                index = self._scalar(operands[0])
                return self.block(
                    step.blocks[index if 0 <= index < len(step.blocks) else -1], [], scope
                )
            case "sdy.manual_computation":
                (body,) = step.blocks
                taken = zip(operands, step.placements, body.types, strict=False)
                inside = self.block(
                    body, [self._cross(step, _split, *each) for each in taken], scope
                )
                given = zip(inside, step.placements[len(operands) :], step.types, strict=True)
                return [self._cross(step, _join, *each) for each in given]
        compute = _in_torch(step, operands) or partial(_run, step, self._devices)
        return self._add(step.function, step, operands, compute, step.types)

    def _cross(
        self, step: "SourceStep", move: Compute, value: RunValue, placement: Placement, type: "Type"
    ) -> RunValue:
        return self._add((move, placement), step, [value], partial(move, placement), [type])[0]

    def _add(
        self,
        kind: object,
        step: "SourceStep",
        operands: list[RunValue],
        compute: Compute,
        types: Sequence["Type"],
    ) -> list[RunValue]:
        """Ops that do the same to the same operands are one step, as they are once compiled."""
        text = "\n".join(step.function.strip().splitlines()[1:-2]).strip()
        op = Op(step.title, self._name, step.number, step.location, text, origin=step.title)
        if (known := self._made.get((kind, *operands))) and known[0].step:
            self.twins[known[0].step].append(op)
            return known
        computes = not (step.blocks or _COPIES.fullmatch(step.name))
        is_discrete = bool(_DECIDES.fullmatch(step.name)) or _makes_integers(step, operands)
        rounding = Rounding() if is_discrete or step.blocks else _rounding(step, operands)
        decides = is_discrete and any(x.inputs and x.dtype.is_floating_point for x in operands)
        made = RunStep(op, len(self.values), operands, compute, rounding, computes, decides)
        if not made.inputs and not any(type.shape for type in types):
            # Or else each pass of a loop would count up from the first again.
            folded = replay(operands, (), held, computed)
            made.operands, made.compute = (), partial(list, compute(*folded))
        results = [_value(type, made.inputs, made, at) for at, type in enumerate(types)]
        self._made[kind, *operands] = results
        self.values += results
        return results

    def _scalar(self, value: RunValue) -> int:
        (result,) = replay([value], (), held, computed, self._steering)
        numbers = {int(shard.item()) for shard in spread(result, 1)}
        if len(numbers) > 1:
            raise UnsupportedError("the devices take different paths through the source")
        return numbers.pop()


def _value(
    type: "Type", inputs: int, step: RunStep | None = None, at: int = 0, shards: Shard | None = None
) -> RunValue:
    return RunValue(type.shape, type.dtype, precision_of(type.dtype), inputs, step, at, shards)


def _makes_integers(step: "SourceStep", operands: Sequence[RunValue]) -> bool:
    reads_floats = any(x.dtype.is_floating_point for x in operands)
    return reads_floats and not all(type.dtype.is_floating_point for type in step.types)


def _sums(step: "SourceStep") -> bool:
    return bool(_REDUCTIONS.fullmatch(step.name)) and "stablehlo.add" in step.function


def _rounding(step: "SourceStep", operands: Sequence[RunValue]) -> Rounding:
    if not (operands and step.types and step.types[0].dtype.is_floating_point):
        return Rounding()
    first, result = operands[0], step.types[0]
    made = precision_of(result.dtype)
    if _sums(step) or _PRODUCTS.fullmatch(step.name):
        return Rounding(made, terms_of(first.shape, result.shape), first.precision)
    if any(each.fullmatch(step.name) for each in (_COPIES, _ROUNDS_NOTHING, _REDUCTIONS)):
        narrows = first.dtype.is_floating_point and first.dtype.itemsize > result.dtype.itemsize
        return Rounding(made if narrows else None)
    return Rounding(made, cancels=step.name == "chlo.erfc")


def _split(placement: Placement, value: Shards) -> list[Shards]:
    if isinstance(value, tuple) and placement.blocks:  # Replicas that a fault has made differ.
        return [tuple(placement.split(x)[device] for device, x in enumerate(value))]
    return [value if isinstance(value, tuple) else joined(placement.split(value))]


def _join(placement: Placement, value: Shards) -> list[Shards]:
    return [placement.join(spread(value, 1))]


def _in_torch(step: "SourceStep", operands: Sequence[RunValue]) -> Compute | None:
    """Most ops rearrange a tensor, or are what IEEE 754 defines. That is not worth compiling."""
    kind, result = step.name.removeprefix("stablehlo."), step.types[0] if step.types else None
    if result and result.dtype in _FLOATS and (function := _ARITHMETIC.get(kind)):
        return lambda *values: [zip_shards(function, *values)]
    if not (result and len(operands) == 1):
        return None
    (operand,), stated = operands, re.search(r"dims = \[([\d, ]*)\]", step.function)
    dims = [int(dim) for dim in re.findall(r"\d+", stated[1])] if stated else []
    move: Callable[[Shard], Shard]
    if kind == "reshape":
        move = partial(torch.reshape, shape=result.shape)
    elif kind == "convert" and {operand.dtype, result.dtype} <= _FLOATS:
        move = partial(torch.Tensor.to, dtype=result.dtype)
    elif kind == "transpose" and stated:
        move = lambda x: x.permute(dims).contiguous()  # noqa: E731
    elif kind == "broadcast_in_dim" and stated and dims == sorted(dims):
        sizes = dict(zip(dims, operand.shape, strict=True))
        shape = [sizes.get(dim, 1) for dim in range(len(result.shape))]
        move = lambda x: x.reshape(shape).expand(result.shape)  # noqa: E731
    else:
        return None
    return lambda value: [map_shards(move, value)]


def _run(step: "SourceStep", devices: int, *operands: Shards) -> Sequence[Shards]:
    from ttrt.stablehlo import module, xla

    def run(*row: Shard) -> Sequence[Shard]:
        if not (_sums(step) and row[0].dtype is torch.bfloat16):
            return xla.run(step.function, row)
        # The order and width of a sum are left open. XLA's would stop growing at 256 ones.
        wide = [x.float() if x.dtype is torch.bfloat16 else x for x in row]
        results = xla.run(step.function.replace("bf16>", "f32>"), wide)
        return [x.to(type.dtype) for x, type in zip(results, step.types, strict=True)]

    count = devices if step.is_collective else max((len(spread(x, 1)) for x in operands), default=1)
    columns = [spread(map_shards(torch.Tensor.contiguous, value), count) for value in operands]
    try:
        if step.is_collective:
            return list(map(joined, xla.run_together(step.function, columns, count)))
        rows = [[shards[at] for shards in columns] for at in range(count)]
        return list(map(joined, zip(*once_each(run, rows), strict=True)))
    except Error as error:
        error.within(f"{module.origin_of(step.location).place}{step.name}")
        raise
