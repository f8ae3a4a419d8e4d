"""All that happens around a formula: operands in, the loop over devices, results rounded."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch

from ttrt.arithmetic.base import Arithmetic
from ttrt.device.grid import Grid
from ttrt.errors import Error, UnsupportedError
from ttrt.ir.fields import ACTIVATION_FIELDS
from ttrt.ir.program import Op
from ttrt.ir.specs import keeps_values, spec_of
from ttrt.ir.types import TensorRef, squeezed
from ttrt.ops.elementwise import with_activations
from ttrt.ops.registry import KERNELS, Implementation, Operands, Result
from ttrt.tensor.block_float import is_packed_as
from ttrt.tensor.casts import CARRIERS, computable
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, spread

Compute = Callable[..., Sequence[Shards]]
"""From the values of an op's operands to those of its results, then of what it writes."""

_Finish = Callable[[Shard], Shard]


def kernel_of(op: Op) -> Implementation:
    if op.name not in KERNELS:
        raise UnsupportedError("ttrt does not know this op")
    return KERNELS[op.name]


def unchanged(value: Shards) -> tuple[Shards]:
    return (value,)


def bind(op: Op, grid: Grid, arithmetic: Arithmetic) -> Compute:
    """Settle once everything about `op` that does not depend on values."""
    kernel = kernel_of(op)
    if keeps_values(op):
        return unchanged
    arithmetic = arithmetic.for_op(op)
    targets = [Result(ref.type, arithmetic) for ref in (*op.results, *spec_of(op).written(op))]
    finishes = [_finisher(target) for target in targets]
    result = next(iter(targets), None)
    call = _caller(op, kernel, {"op": op, "grid": grid, "result": result, "arithmetic": arithmetic})
    dtypes = _operand_dtypes(op, kernel, arithmetic)
    if "grid" in kernel.parameters:
        return _across_devices(call, dtypes, finishes)
    on_device = any(ref.type.on_device for ref in (*op.operands, *op.results))
    call = _converting(call, dtypes) if dtypes else call
    needs_index = "device_index" in kernel.parameters
    return _on_each_device(call, _all_results(targets, finishes), grid, needs_index, on_device)


def _caller(op: Op, kernel: Implementation, context: dict[str, Any]) -> Callable[..., Any]:
    """The formula as a function of the op's operands, in their order."""
    arithmetic, keywords = context["arithmetic"], {}
    formula = arithmetic.function(op.name, kernel.formula)
    if any(op.fields.get(name) for name in ACTIVATION_FIELDS):
        activations = (op.fields[name] or [] for name in ACTIVATION_FIELDS)
        formula = with_activations(formula, arithmetic, *activations)
    places: dict[str, int | slice] = {}
    count = 0
    for name, value in op.fields.items():
        if isinstance(value, TensorRef):
            places[name], count = count, count + 1
        elif isinstance(value, tuple):
            places[name], count = slice(count, count + len(value)), count + len(value)
    for name in kernel.parameters:
        if name in context:
            if name == "result" and context[name] is None:
                raise Error("it has no result")
            keywords[name] = context[name]
        elif name not in places and name != "device_index":
            keywords[name] = op.fields.get(name) if name in kernel.optional else op[name]

    if list(places.items()) == [(name, at) for at, name in enumerate(kernel.parameters[:count])]:
        return partial(formula, **keywords) if keywords else formula
    wanted = [(name, place) for name, place in places.items() if name in kernel.parameters]
    return lambda *operands, **more: formula(
        **{name: operands[place] for name, place in wanted}, **keywords, **more
    )


def _operand_dtypes(
    op: Op, kernel: Implementation, arithmetic: Arithmetic
) -> list[torch.dtype | None] | None:
    """What to convert each operand to; None where there is nothing to convert."""
    stored = [CARRIERS[ref.dtype] for ref in op.operands]
    dtypes = [computable(dtype) for dtype in stored]
    if kernel.operands is not Operands.STORED:
        floats = [CARRIERS[ref.dtype] for ref in (*op.operands, *op.results) if ref.dtype.is_float]
        least = torch.float32 if kernel.operands is Operands.WIDE else torch.bfloat16
        least = least if arithmetic.rounds else arithmetic.precision
        common = reduce(torch.promote_types, floats, least)
        dtypes = [common if dtype.is_floating_point else dtype for dtype in dtypes]
    if kernel.operands is Operands.UNIFORM and dtypes:
        if not any(ref.dtype.is_float for ref in op.operands):
            dtypes += [computable(CARRIERS[r.dtype]) for r in op.results if not r.dtype.is_float]
        mixed = len({dtype.is_floating_point for dtype in dtypes}) > 1
        dtypes = [torch.float64 if mixed else reduce(torch.promote_types, dtypes)] * len(stored)
    changes = [None if new == old else new for new, old in zip(dtypes, stored, strict=True)]
    return changes if any(changes) else None


def _finisher(target: Result) -> _Finish:
    """Check a formula's result against its declared shape, and round it to its dtype."""
    shape, dtype = target.shape, target.type.dtype
    unrounded = target.is_unrounded
    ready = None if dtype.is_block_float else CARRIERS[dtype]

    def finish(values: Shard) -> Shard:
        if values.shape != shape:
            if squeezed(values.shape) != squeezed(shape):
                raise Error(f"its result has shape {list(values.shape)}, not {list(shape)}")
            values = values.reshape(shape)
        if values.dtype is ready or is_packed_as(values, dtype):
            return values
        if unrounded:
            return values if values.is_floating_point() else values.double()
        return target.arithmetic.round(values, dtype)

    return finish


def _as_results(returned: Any, count: int) -> Sequence[Any]:
    """A formula may return more than the op declares, such as indices that nothing uses."""
    results = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
    if len(results) < count:
        raise Error(f"it gives {len(results)} results, but declares {count}")
    return results


def _all_results(
    targets: list[Result], finishes: list[_Finish]
) -> Callable[[Any], tuple[Shard, ...]]:
    def finish_all(returned: Any) -> tuple[Shard, ...]:
        results = _as_results(returned, len(finishes))
        return tuple([finish(values) for finish, values in zip(finishes, results, strict=False)])

    if len(targets) != 1 or targets[0].type.dtype.is_block_float:
        return finish_all
    shape, ready = targets[0].shape, CARRIERS[targets[0].type.dtype]

    def finish_one(returned: Any) -> tuple[Shard, ...]:
        if type(returned) is not Shard:
            return finish_all(returned)
        is_done = returned.dtype is ready and returned.shape == shape
        return (returned if is_done else finishes[0](returned),)

    return finish_one


def _converting(call: Callable[..., Any], dtypes: list[torch.dtype | None]) -> Callable[..., Any]:
    return lambda *shards, **context: call(
        *[s.to(dtype=d) if d else s for s, d in zip(shards, dtypes, strict=True)], **context
    )


def _on_each_device(
    call: Callable[..., Any],
    finish: Callable[[Any], tuple[Shard, ...]],
    grid: Grid,
    needs_index: bool,
    on_device: bool,
) -> Compute:
    count = len(grid.local)

    def compute(*values: Shards) -> tuple[Shards, ...]:
        device: int | None = None
        try:
            if not needs_index and (count == 1 or tuple not in map(type, values)):
                return finish(call(*values))
            done: dict[object, tuple[Shard, ...]] = {}
            rows = []
            for device, *shards in zip(
                grid.local, *[spread(v, count) for v in values], strict=True
            ):
                key = device if needs_index else tuple(map(id, shards))
                if key not in done:
                    context = {"device_index": device} if needs_index else {}
                    done[key] = finish(call(*shards, **context))
                rows.append(done[key])
            return tuple(map(joined, zip(*rows, strict=True)))
        except Error as error:
            if device is not None or on_device:
                error.within(f"device {grid.local[0] if device is None else device}")
            raise

    return compute


def _across_devices(
    call: Callable[..., Any], dtypes: list[torch.dtype | None] | None, finishes: list[_Finish]
) -> Compute:
    def compute(*values: Shards) -> tuple[Shards, ...]:
        if dtypes:
            values = tuple(
                map_shards(partial(torch.Tensor.to, dtype=dtype), value) if dtype else value
                for value, dtype in zip(values, dtypes, strict=True)
            )
        returned = call(*values)
        # One result may itself be a tuple, of shards.
        results = _as_results((returned,) if len(finishes) == 1 else returned, len(finishes))
        return tuple(map(map_shards, finishes, results))

    return compute
