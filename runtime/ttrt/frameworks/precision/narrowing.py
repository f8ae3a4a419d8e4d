"""Run a binary as if some of its weights had narrower dtypes, without compiling it again."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch

from ttrt.compare.isolation import relative_error
from ttrt.executor.hooks import Hook, HookedRun, OpEvent
from ttrt.executor.mesh import Mesh
from ttrt.frameworks.precision.weights import WeightGroup
from ttrt.ir.program import Binary, Op
from ttrt.ir.types import DType
from ttrt.tensor.casts import packed_on_device, rounded
from ttrt.tensor.shards import Shard, Shards, map_shards, spread

Choice = Mapping[WeightGroup, DType]
"""A group that is left out stays as it is."""


class NarrowWeights:
    """The operands of products in narrower dtypes. Each is made once, and kept packed."""

    def __init__(self) -> None:
        self._made: dict[tuple[Op, DType], Shards] = {}

    def of(self, product: Op, operand: Shards, dtype: DType) -> Shards:
        """As bfloat16, which holds every value of a block float."""
        if (product, dtype) not in self._made:
            self._made[product, dtype] = map_shards(lambda x: _narrowed(x, dtype), operand)
        return map_shards(lambda shard: shard.bfloat16(), self._made[product, dtype])


def _narrowed(shard: Shard, dtype: DType) -> Shard:
    """The compiler has a device make bfloat8_b, and the host bfloat4_b. They round differently."""
    if dtype is DType.BFLOAT8_B:
        return packed_on_device(shard, dtype, precise=True)
    return rounded(shard, dtype)


class Narrowing(Hook):
    def __init__(self, weights: NarrowWeights, choice: Choice) -> None:
        self._weights = weights
        self._dtypes = {use.product: choice[group] for group in choice for use in group.uses}

    def before_op(self, event: OpEvent) -> None:
        if dtype := self._dtypes.get(event.op):
            pool, id = event.frame.pool, event.op["b"].id
            self._wide, pool[id] = pool[id], self._weights.of(event.op, pool[id], dtype)

    def after_op(self, event: OpEvent) -> None:
        if event.op in self._dtypes:
            event.frame.pool[event.op["b"].id] = self._wide


class Sensitivity(Hook):
    """Where a run first reaches a weight, it is finished once with that weight in bfloat4_b.

    So a weight costs half a run, on average. The mesh must not round, or its noise would hide the
    smaller effects.
    """

    def __init__(
        self,
        mesh: Mesh,
        binary: Binary,
        groups: Sequence[WeightGroup],
        weights: NarrowWeights,
        plain: Sequence[Shards],
        advance: Callable[[], None],
    ) -> None:
        """`plain` has the outputs with no weight changed."""
        self.effects: dict[WeightGroup, float] = {}
        """The squared error of each output as a share of its squared value, added up."""
        self._engine, self._binary, self._weights = mesh.engine, binary, weights
        self._plain, self._advance = plain, advance
        self._steps = mesh.engine.plan(binary, 0).steps
        self._first_reached: dict[Op, list[WeightGroup]] = {}
        for group in groups:
            self._first_reached.setdefault(group.uses[0].entry, []).append(group)

    def before_op(self, event: OpEvent) -> None:
        for group in self._first_reached.get(event.op, ()):
            frame, pool = event.frame, dict(event.frame.pool)
            start = [step.op for step in self._steps].index(event.op)
            run = HookedRun([Narrowing(self._weights, {group: DType.BFLOAT4_B})], frame.grid)
            submission = replace(self._engine.submission(self._binary, ()), observer=run)
            run.run(frame.program, self._steps[start:], pool, submission)
            self.effects[group] = sum(
                relative_error(found, plain) ** 2
                for ref, value in zip(frame.program.outputs, self._plain, strict=True)
                for found, plain in zip(spread(pool[ref.id], 1), spread(value, 1), strict=False)
                if ref.dtype.is_float
            )
            self._advance()


class RoundingShares(Hook):
    """How far each dtype moves each weight, squared, as a share of how far bfloat4_b does."""

    def __init__(self, groups: Sequence[WeightGroup], weights: NarrowWeights) -> None:
        self.shares: dict[tuple[WeightGroup, DType], float] = {}
        self._groups, self._weights = {group.uses[0].product: group for group in groups}, weights

    def before_op(self, event: OpEvent) -> None:
        if group := self._groups.get(event.op):
            operand = event.frame.pool[event.op["b"].id]
            moved = [
                _squared_distance(self._weights.of(event.op, operand, dtype), operand)
                for dtype in group.narrower
            ]
            for dtype, distance in zip(group.narrower, moved, strict=True):
                self.shares[group, dtype] = distance / moved[-1] if moved[-1] else 0.0


def _squared_distance(ours: Shards, theirs: Shards) -> float:
    pairs = zip(spread(ours, 1), spread(theirs, 1), strict=False)
    return sum(float(torch.linalg.vector_norm(x - y, dtype=torch.float32)) ** 2 for x, y in pairs)
