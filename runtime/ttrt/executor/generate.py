"""Make up inputs that a program can use."""

import math
import operator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ttrt import limits
from ttrt.analysis.domains import input_domains
from ttrt.analysis.fan_in import fan_ins
from ttrt.analysis.index_bounds import Bound, exact_integers, index_bounds
from ttrt.analysis.input_shards import sharded_axes
from ttrt.errors import Error, OutOfMemoryError, located
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.executor.random_inputs import INITS, Needs, Recipe
from ttrt.gc_pause import gc_paused
from ttrt.ir.dataflow import Dataflow
from ttrt.ir.ports import Port, input_ports
from ttrt.ir.program import Binary
from ttrt.ir.specs import Domain
from ttrt.ir.types import DType
from ttrt.tensor.block_float import widened
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.deferred import Deferred
from ttrt.tensor.indexing import IndexRangeError
from ttrt.tensor.shards import Shards, map_shards
from ttrt.tensor.torch_state import default_torch_state

if TYPE_CHECKING:
    from ttrt.stablehlo.needs import Need

_TRIALS = 64


def generate_inputs(
    binary: Binary,
    program: int | str = 0,
    *,
    seed: int = 0,
    init: str = "scaled",
    ones_density: int = 1,
    allow_native_code: bool = False,
) -> list[Shards]:
    """Inputs for a program. One that it takes in shards comes as a tuple, with one for each device.

    "scaled" is "randn" with each weight divided by the root of its fan-in, as a network starts out.
    Weights of unit variance would make a correct model amplify its rounding errors.
    """
    generation = _Generation(binary, program, Recipe(init, operator.index(seed), ones_density))
    with located(binary.name):
        generation.require_host_memory()
    sources = generation.valid_inputs(allow_native_code)
    return [map_shards(widened, source.load()) for source in sources]


def deferred_inputs(
    binary: Binary,
    program: int | str = 0,
    *,
    seed: int = 0,
    init: str = "scaled",
    ones_density: int = 1,
    allow_native_code: bool = False,
) -> list[Deferred]:
    """The values of `generate_inputs`, each drawn only when `submit` needs it."""
    generation = _Generation(binary, program, Recipe(init, operator.index(seed), ones_density))
    return generation.valid_inputs(allow_native_code)


class _Generation:
    """Index bounds are traced back from each op that takes indices.

    Where arithmetic lies on the way, the program is tried, and they are narrowed or shifted.
    """

    def __init__(self, binary: Binary, program: int | str, recipe: Recipe) -> None:
        if recipe.init not in INITS:
            raise Error(f"there is no init {recipe.init!r}; choose from {', '.join(INITS)}")
        self._binary, self._program, self._recipe = binary, binary.program(program), recipe
        self._ports = input_ports(self._program)
        with located(binary.name), gc_paused():
            self._flow = flow = Dataflow(binary, self._program)
            self._bounds = index_bounds(flow)
            terms = fan_ins(flow) if recipe.init == "scaled" else [1] * len(self._ports)
            facts = input_domains(flow), terms, sharded_axes(flow, self._ports)
        self._needs = [
            Needs(
                _index_range(port, bound), bound.mapping if bound else None, domains, fan_in, axes
            )
            for port, bound, domains, fan_in, axes in zip(
                self._ports, self._bounds, *facts, strict=True
            )
        ]
        if [op.name for op in self._program.ops] == ["stablehlo"]:
            stated = self._program.ops[0]["function"].source.needs
            self._needs = list(map(_with_stated, self._needs, stated))
        for at in self._program.flag_inputs:
            self._needs[at] = replace(self._needs[at], indices=range(2), fan_in=1)
        self._inputs = list(map(self._deferred, self._ports, self._needs))

    def require_host_memory(self) -> None:
        size = sum(
            port.type.volume
            * CARRIERS[port.type.dtype].itemsize
            * math.prod(port.mesh_shape[axis] for axis in needs.sharded)
            for port, needs in zip(self._ports, self._needs, strict=True)
        )
        if size > limits.host_bytes():
            raise OutOfMemoryError(f"its inputs take {size >> 20:,} MB, more than the host allows")

    def valid_inputs(self, allow_native_code: bool) -> list[Deferred]:
        if all(bound.sure for bound in self._bounds if bound):
            return self._inputs
        with open_mesh(self._program.mesh_shape, allow_native_code=allow_native_code) as mesh:
            for _ in range(_TRIALS):
                if (failure := self._trial(mesh)) is None:
                    return self._inputs
                culprit = failure.op
                if not self._adjust(failure):
                    break
        with located(self._binary.name):
            raise Error(f"no generated inputs give {culprit} valid indices; pass --inputs")

    def _deferred(self, port: Port, needs: Needs) -> Deferred:
        draw = default_torch_state()(partial(self._recipe.draw, port, needs))
        return Deferred(draw, spared_bytes=self._recipe.spared_bytes(port.type))

    def _trial(self, mesh: Mesh) -> IndexRangeError | None:
        try:
            mesh.submit(self._binary, self._inputs, self._program.index)
        except IndexRangeError as error:
            return error
        return None

    def _adjust(self, failure: IndexRangeError) -> bool:
        """Change the ranges of the inputs behind the failed op, if any change is left to try."""
        feeding = index_bounds(self._flow, only=failure.op)
        suspects = {
            at: span
            for at, (bound, needs) in enumerate(zip(self._bounds, self._needs, strict=True))
            if bound and not bound.sure and feeding[at] and (span := needs.indices)
        }
        ranges = {at: span[: len(span) // 2] for at, span in suspects.items() if len(span) > 1}
        if suspects and not ranges:
            at, span = suspects.popitem()
            size = len(_index_range(self._ports[at], self._bounds[at]) or ())
            shifted = _shifted(span, failure.value, size, self._ports[at].type.dtype)
            ranges = {} if shifted == span else {at: shifted}
        for at, span in ranges.items():
            self._needs[at] = replace(self._needs[at], indices=span)
            self._inputs[at] = self._deferred(self._ports[at], self._needs[at])
        return bool(ranges)


def _with_stated(needs: Needs, stated: "Need") -> Needs:
    """Analyses do not see into StableHLO, so it says what it needs."""
    indices = range(max(1, int(stated.indices))) if stated.indices < math.inf else None
    domains = frozenset([Domain.POSITIVE] if stated.positive else [])
    return replace(needs, indices=indices, domains=domains, fan_in=stated.fan_in)


def _index_range(port: Port, bound: Bound | None) -> range | None:
    return range(max(1, min(bound.size, exact_integers(port.type.dtype)))) if bound else None


def _shifted(span: range, offender: float, size: int, dtype: DType) -> range:
    """Even one value fails, so start over where an offset would give index 0."""
    if not math.isfinite(offender):
        return span
    start, stop = span.start - math.floor(offender), exact_integers(dtype)
    lowest = -stop if CARRIERS[dtype].is_signed else 0
    return range(start, min(start + size, stop)) if lowest <= start < stop else span
