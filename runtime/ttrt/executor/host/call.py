"""Run a `cpu` op: its host function, once for each device whose operands differ."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial

import torch

from ttrt import limits
from ttrt.arithmetic.base import TORCH
from ttrt.device.grid import Grid
from ttrt.device.transport import Transport
from ttrt.errors import OutOfMemoryError
from ttrt.executor.host.llvm.linker import Linked
from ttrt.executor.host.llvm.sandbox import Sandbox
from ttrt.executor.host.native import native_function
from ttrt.executor.host.support import host_call
from ttrt.executor.step import explained
from ttrt.ir.program import HostFunction, Op, Program
from ttrt.ir.types import TensorRef
from ttrt.ops.binding import Compute, bind
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shard, Shards, joined, once_each, raw_bytes, spread

_Function = Callable[..., list[Shard]]


def bind_host_call(
    op: Op,
    program: Program,
    functions: Mapping[str, HostFunction],
    grid: Grid,
    *,
    allow_native_code: bool,
) -> Compute:
    """Nothing is compiled, loaded or refused until the first call, so planning needs no flag."""

    @cache
    def function() -> _Function:
        call = host_call(op, program, functions)
        call.require_runnable(allow_native_code)
        elements = sum(ref.type.volume for ref in (*op.operands, *op.results))
        if isinstance(call.code, Linked):
            return partial(call_guarded, _compiled(call.code, elements), op)
        if isinstance(call.code, Program):
            return _Formulas(call.code, op, elements)
        return native_function(op, program)

    def compute(*values: Shards) -> tuple[Shards, ...]:
        by_device = list(zip(*(spread(value, len(grid.local)) for value in values), strict=True))
        return tuple(map(joined, zip(*once_each(function(), by_device or [()]), strict=True)))

    return compute


_compiled = lru_cache(maxsize=256)(Sandbox)  # Many ops and meshes call the same function.


def call_guarded(sandbox: Sandbox, op: Op, *shards: Shard) -> list[Shard]:
    pairs = zip(op.operands, shards, strict=True)
    operands = [(ref.type, raw_bytes(shard).numpy()) for ref, shard in pairs]
    results = [torch.empty(ref.shape, dtype=CARRIERS[ref.dtype]) for ref in op.results]
    targets = zip(op.results, results, strict=True)
    sandbox.call(operands, [(ref.type, raw_bytes(shard).numpy()) for ref, shard in targets])
    return results


class _Formulas:
    """A TTIR function. It runs on the host, so a chip's arithmetic does not apply to it."""

    def __init__(self, function: Program, call: Op, elements: int) -> None:
        self._function, self._results = function, call.results
        grid = Grid((1, 1), Transport())
        self._steps = [(op, bind(op, grid, TORCH)) for op in function.ops]
        self._dead_after = _last_uses(function)
        self._require_room(elements)

    def __call__(self, *shards: Shard) -> list[Shard]:
        inputs = zip(self._function.inputs, shards, strict=True)
        pool = {ref: _viewed_as(shard, ref) for ref, shard in inputs}
        for op, compute in self._steps:
            try:
                results = compute(*(pool[ref] for ref in op.operands))
            except Exception as error:
                raise explained(error, op)  # noqa: B904
            pool.update(zip(op.results, (spread(value, 1)[0] for value in results), strict=True))
            for ref in self._dead_after[op]:
                del pool[ref]
        outputs = zip(self._function.outputs, self._results, strict=True)
        return [_viewed_as(pool[output], result) for output, result in outputs]

    def _require_room(self, elements: int) -> None:
        held, limit = 0, limits.host_function_bytes(elements)
        for op, dead in self._dead_after.items():
            held += sum(ref.type.physical_bytes for ref in op.results)
            if held > limit:
                raise OutOfMemoryError(f"{op}: it allocates past the limit of {limit:,} bytes")
            held -= sum(ref.type.physical_bytes for ref in dead)


def _last_uses(function: Program) -> dict[Op, list[TensorRef]]:
    """For each op, in order, the intermediate tensors that nothing after it needs."""
    last = {ref: op for op in function.ops for ref in (*op.operands, *op.results)}
    kept = {*function.inputs, *function.outputs}
    dead: dict[Op, list[TensorRef]] = {op: [] for op in function.ops}
    for ref in last.keys() - kept:
        dead[last[ref]].append(ref)
    return dead


def _viewed_as(shard: Shard, ref: TensorRef) -> Shard:
    """The same bits: a call and its function may differ over the sign of an integer."""
    return shard.view(CARRIERS[ref.dtype]).reshape(ref.shape)
