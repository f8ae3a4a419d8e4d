"""The weights whose dtype the compiler lets a user choose, and the products that read them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ttrt.ir.calls import Body
from ttrt.ir.program import Op
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType, TensorRef
from ttrt.ir.walk import Walk

DTYPE_NAMES = {DType.BFLOAT16: "bf16", DType.BFLOAT8_B: "bfp_bf8", DType.BFLOAT4_B: "bfp_bf4"}
"""As tt-xla spells them, from the widest."""

_PRODUCTS = ("matmul", "linear", "sparse_matmul")
# Besides ops that reorder, tt-mlir follows a weight's dtype through these. A slice loses it.
_FOLLOWED = ("concat", "repeat", "repeat_interleave", "all_gather", "mesh_partition")

_Sources = frozenset[int]  # The weights that a tensor is made of, if it is made of nothing else.


class WeightUse(NamedTuple):
    product: Op
    entry: Op
    """The op of the main program that runs it: itself, or a call."""

    @property
    def operand(self) -> TensorRef:
        ref: TensorRef = self.product["b"]
        return ref


@dataclass(frozen=True, eq=False)
class WeightGroup:
    """Weights that get one dtype, since the compiler has fused them. Mostly there is one."""

    positions: _Sources
    """Among the program's inputs."""
    uses: tuple[WeightUse, ...]
    """In the order of execution."""

    @property
    def dtype(self) -> DType:
        return max((use.operand.dtype for use in self.uses), key=lambda each: each.tile_bytes)

    @property
    def narrower(self) -> list[DType]:
        """The dtypes that save bytes."""
        return [each for each in DTYPE_NAMES if self.size(each) < self.size()]

    def size(self, dtype: DType | None = None) -> int:
        """The bytes on one device. To change the dtype, the compiler makes each product a copy."""
        if dtype and dtype is not self.dtype:
            return sum(replace(use.operand.type, dtype=dtype).physical_bytes for use in self.uses)
        types = {(use.product.program, use.operand.id): use.operand.type for use in self.uses}
        return sum(each.physical_bytes for each in types.values())


class _Following(Walk[_Sources]):
    def __init__(self, main: Body) -> None:
        self.uses: list[tuple[WeightUse, _Sources]] = []
        self._main = main

    def step(
        self, body: Body, op: Op, operands: list[_Sources], targets: Sequence[TensorRef]
    ) -> Sequence[_Sources]:
        if body is self._main:
            self._entry = op
        return super().step(body, op, operands, targets)

    def op(
        self, op: Op, operands: list[_Sources], targets: Sequence[TensorRef]
    ) -> Sequence[_Sources]:
        if op.name in _PRODUCTS and (sources := operands[op.operands.index(op["b"])]):
            self.uses.append((WeightUse(op, self._entry), sources))
        follows = all(operands) and (spec_of(op).work <= Work.REORDERS or op.name in _FOLLOWED)
        return [frozenset().union(*operands if follows else ())] * len(targets)

    def either(self, op: Op, choices: list[list[_Sources]]) -> Sequence[_Sources]:
        return [frozenset()] * len(choices[0])

    def cached_call(self, callee: Body, operands: list[_Sources]) -> Sequence[_Sources]:
        """A product of constants is made once, and its operands do not stay."""
        count = len(self.uses)
        results = super().cached_call(callee, operands)
        del self.uses[count:]
        return results


def weight_groups(main: Body, weights: Collection[int]) -> list[WeightGroup]:
    """`weights` are positions among the inputs of `main`."""
    walk = _Following(main)
    walk.body(main, [frozenset({at} & {*weights}) for at in range(len(main.program.inputs))])
    fused: dict[int, _Sources] = {}
    for _, sources in walk.uses:
        together = sources.union(*(fused.get(at, ()) for at in sources))
        fused |= dict.fromkeys(together, together)
    uses: dict[_Sources, list[WeightUse]] = {}
    for use, sources in walk.uses:
        uses.setdefault(fused[min(sources)], []).append(use)
    return [WeightGroup(positions, tuple(each)) for positions, each in uses.items()]
