"""One op, run again in float64."""

from collections.abc import Sequence
from functools import cached_property

import torch

from ttrt.arithmetic.base import Float64
from ttrt.compare.lineage import Tracer
from ttrt.errors import Error
from ttrt.executor.engine import Engine
from ttrt.executor.step import explained
from ttrt.ir.program import Op
from ttrt.ir.specs import keeps_values, spec_of
from ttrt.ops.binding import bind
from ttrt.ops.registry import KERNELS
from ttrt.tensor.block_float import widened
from ttrt.tensor.shards import Shard, Shards

_HAS_KERNEL = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
_LEAST_ROWS, _LEAST_WEIGHT = 16, 1 << 18  # Of a product that repays widening by panels.


class _Reference(Float64):
    def multiply(self, a: Shard, b: Shard, bias: Shard | None, dtype: torch.dtype) -> Shard:
        is_large = b.dim() == 2 and b.numel() >= _LEAST_WEIGHT and a.numel() >= _LEAST_ROWS * len(b)
        if not (is_large and _HAS_KERNEL and dtype is torch.float64 and a.shape[-1] == len(b)):
            return super().multiply(a, b, bias, dtype)
        from ttrt.arithmetic.float64_products import multiply_float64  # numba is slow to import.

        product = multiply_float64(a.double(), widened(b))
        if bias is None:
            return product
        return product.add_(bias) if bias.dim() == 1 else product + bias


_REFERENCE = _Reference()


class InFloat64:
    """One op's results from the reference's operands and, when asked, from its actual ones."""

    def __init__(
        self,
        op: Op,
        engine: Engine,
        tracer: Tracer,
        operands: list[Shards],
        unaltered: Sequence[Shards],
    ) -> None:
        self._op, self._grid = op, engine.grid
        self._operands, self._unaltered = operands, unaltered
        steers = spec_of(op).steers
        moves_exactly = not engine.arithmetic.models_chip and _cannot_round(op)
        self.exact = steers or keeps_values(op) or moves_exactly
        """Whether the real run cannot have added an error."""
        # Every rank must run a collective as often, whether or not its own operands are exact.
        collective = not steers and "grid" in KERNELS[op.name].parameters
        drifted = collective or tracer.has_shadow(operands)
        self.costs_a_run = drifted and not (self.exact or collective)
        """Whether `from_actual` does."""
        if steers or keeps_values(op):
            self.from_reference: Sequence[Shards] = list(map(tracer.shadow, unaltered))
            return
        try:
            shadows = map(tracer.shadow, operands)
            self.from_reference = self._run(*shadows) if drifted else self.from_actual
        except Error:  # The reference has drifted to an index that the real run never uses.
            self.from_reference = self.from_actual

    @cached_property
    def from_actual(self) -> Sequence[Shards]:
        return self._unaltered if self.exact else self._run(*self._operands)

    def _run(self, *operands: Shards) -> Sequence[Shards]:
        try:
            return bind(self._op, self._grid, _REFERENCE)(*operands)
        except Exception as error:
            raise explained(error, self._op)  # noqa: B904


def _cannot_round(op: Op) -> bool:
    """Whether an op only moves values, into a type that is sure to hold them."""
    spec = spec_of(op)
    if not spec.moves_data:
        return False
    indices = [op.fields.get(name) for name in spec.indexes]
    data = [ref for ref in op.operands if not any(ref is index for index in indices)]
    dtypes = {ref.dtype for ref in (*data, *op.results)}
    # A block float is rounded again once its values have other neighbours.
    return len(dtypes) == 1 and (spec.copies or not dtypes.pop().is_block_float)
