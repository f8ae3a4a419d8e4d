"""StableHLO as a `Binary`, so that every command takes it: each function is one op that calls XLA.

Its inputs and outputs have the dtypes and the shards that they would have once compiled.
"""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch

from ttrt.device.grid import Grid
from ttrt.errors import UnsupportedError
from ttrt.formats.mlir.dumps import Dump
from ttrt.ir.program import Binary, Op, Program, Sharding
from ttrt.ir.types import DType, MeshShape, TensorRef, TensorType
from ttrt.stablehlo.extra import require_jax
from ttrt.stablehlo.placement import Placement
from ttrt.tensor.boundary import coerce, natural_dtype
from ttrt.tensor.shards import Shard, Shards, joined, spread

if TYPE_CHECKING:
    from ttrt.stablehlo.program import Source, Type

STUB = "a stub that only returns zeros, as the dump shlo_compiler_cleaned of a mesh does"


class Crossing(NamedTuple):
    """An argument or a result, between its own type and that of a device's tensor."""

    type: "Type"
    placement: Placement
    sharding: Sharding

    @classmethod
    def of(cls, type: "Type", stated: Placement | None, mesh: MeshShape) -> "Crossing":
        """A tensor stays whole unless each axis of the mesh splits one dimension evenly."""
        dims = [None, *range(len(type.shape))]
        if stated and not any(map(operator.mod, type.shape, stated.counts)):
            for sharding in itertools.product(dims, dims):
                if Placement.of(sharding, mesh, len(type.shape)) == stated:
                    return cls(type, stated, sharding)
        return cls(type, Placement(), (None, None))

    @property
    def declared(self) -> TensorType:
        shape, dtype = self.placement.local_shape(self.type.shape), self.type.dtype
        if dtype.is_complex:
            return TensorType((*shape, 2), DType.FLOAT32)
        empty = torch.empty((), dtype=dtype)  # bfloat16 would round a float16.
        return TensorType(shape, DType.FLOAT32 if dtype == torch.float16 else natural_dtype(empty))

    def whole(self, shards: Sequence[Shard]) -> Shard:
        values = self.placement.join(shards).contiguous()
        return (torch.view_as_complex(values) if self.type.dtype.is_complex else values).to(
            self.type.dtype
        )

    def shards(self, whole: Shard) -> Shards:
        parts = self.placement.split(whole)
        real = (torch.view_as_real(x) if x.is_complex() else x for x in parts)
        return joined([coerce(x, self.declared.dtype) for x in real])


class XlaFunction:
    """What the op `stablehlo` has in its field `function`."""

    def __init__(self, source: "Source") -> None:
        self.source, mesh = source, itertools.repeat(source.mesh_shape)
        self.inputs = list(map(Crossing.of, source.inputs, source.input_placements, mesh))
        self.outputs = list(map(Crossing.of, source.outputs, source.output_placements, mesh))

    def whole_inputs(self, values: Sequence[Shards]) -> list[Shard]:
        pairs = zip(self.inputs, values, strict=True)
        return [port.whole(spread(value, self.source.devices)) for port, value in pairs]

    def bind(self, grid: Grid) -> Callable[..., Sequence[Shards]]:
        from ttrt.stablehlo import xla

        if grid.transport.ranks > 1:
            raise UnsupportedError("StableHLO runs in one process, not under torchrun")

        def compute(*values: Shards) -> list[Shards]:
            results = xla.run(self.source.whole, self.whole_inputs(values))
            return list(map(Crossing.shards, self.outputs, results))

        return compute


def read(name: str, dumps: Sequence[Dump]) -> Binary:
    require_jax()
    from ttrt.stablehlo.program import Source

    return binary_of(name, Source.all_in(dumps, name))


def binary_of(name: str, sources: Sequence["Source"]) -> Binary:
    ids = itertools.count(1)
    programs = tuple(_program(source, at, ids) for at, source in enumerate(sources))
    notice = STUB if any(source.is_stub for source in sources) else None
    return Binary(name, programs, source=sources[0].text, notice=notice)


def _program(source: "Source", index: int, ids: Iterator[int]) -> Program:
    function = XlaFunction(source)
    inputs, outputs = (
        tuple(TensorRef(next(ids), port.declared) for port in side)
        for side in (function.inputs, function.outputs)
    )
    op = Op("stablehlo", source.function, 0, "", "", {"function": function}, inputs, outputs)
    try:
        source.whole  # noqa: B018
    except UnsupportedError as error:
        op.unsupported = str(error)
    return Program(
        source.function,
        index,
        inputs,
        outputs,
        (op,),
        private=False,
        mesh_shape=source.mesh_shape,
        input_names=source.input_names,
        input_kinds=source.input_kinds,
        input_shardings=tuple(port.sharding for port in function.inputs),
        output_shardings=tuple(port.sharding for port in function.outputs),
    )
