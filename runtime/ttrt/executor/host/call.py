"""Run a `cpu` op: its host function, once for each device whose operands differ."""

from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from typing import cast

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
from ttrt.executor.step import Pool, Step, Submission
from ttrt.ir.program import HostFunction, Op, Program
from ttrt.ir.specs import spec_of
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
        _require_room(function, limits.host_function_bytes(elements))
        grid = Grid((1, 1), Transport())
        self._steps = [
            Step(op, frees=op["input"])
            if spec_of(op).frees
            else Step(op, bind(op, grid, TORCH), spec_of(op).written(op))
            for op in function.ops
        ]

    def __call__(self, *shards: Shard) -> list[Shard]:
        inputs = zip(self._function.inputs, shards, strict=True)
        pool: Pool = {ref.id: _viewed_as(shard, ref) for ref, shard in inputs}
        for step in self._steps:
            step.run(pool, cast(Submission, None))  # Only a step that calls a program needs one.
        outputs = zip(self._function.outputs, self._results, strict=True)
        return [_viewed_as(spread(pool[ref.id], 1)[0], result) for ref, result in outputs]


def _require_room(function: Program, limit: int) -> None:
    held = 0
    for op in function.ops:
        held += sum(ref.type.physical_bytes for ref in op.results)
        if held > limit:
            raise OutOfMemoryError(f"{op}: it allocates past the limit of {limit:,} bytes")
        held -= op["input"].type.physical_bytes if spec_of(op).frees else 0


def _viewed_as(shard: Shard, ref: TensorRef) -> Shard:
    """The same bits: a call and its function may differ over the sign of an integer."""
    return shard.view(CARRIERS[ref.dtype]).reshape(ref.shape)
