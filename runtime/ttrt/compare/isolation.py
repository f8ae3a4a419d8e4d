"""What the outputs of a run would be if only some of its ops made errors.

Beside the real run go a reference in float32, and a variant of it for each group of ops. A variant
adds to the results of its own ops the errors that they made in the real run.
"""

import math
from collections.abc import Callable, Collection, Sequence

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ttrt.arithmetic.base import FLOAT32
from ttrt.errors import Error
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.step import explained
from ttrt.ir.program import Op
from ttrt.ir.specs import keeps_values, spec_of
from ttrt.ops.binding import bind
from ttrt.tensor.block_float import widened
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, once_each, spread


class _Variant:
    """Holds a shard in the place of a real one, where it differs from the variant under it."""

    def __init__(self, under: "_Variant | None" = None) -> None:
        self._under, self._shards = under, WeakIdKeyDictionary()

    def differs(self, values: Sequence[Shards]) -> bool:
        return any(shard in self._shards for value in values for shard in spread(value, 1))

    def shard(self, real: Shard) -> Shard:
        if real in self._shards:
            held: Shard = self._shards[real]
            return held
        return self._under.shard(real) if self._under else real

    def value(self, real: Shards) -> Shards:
        return map_shards(self.shard, real)

    def file(self, reals: Sequence[Shards], values: Sequence[Shards]) -> None:
        for real, value in zip(reals, values, strict=True):
            for key, shard in _by_device(real, value):
                if shard is not key:
                    self._shards[key] = shard


class Isolation(Hook):
    sees_cached_ops = True  # Weights are rounded in cached calls.

    def __init__(self, groups: Sequence[Collection[Op]]) -> None:
        self.effects: list[float] = []
        """After the run: the error that each group causes in the output that it harms most."""
        self.total = 0.0
        """The same for the real run."""
        self._reference = _Variant()
        self._variants = [(set(ops), _Variant(self._reference)) for ops in groups]
        self._operands: list[list[Shards]] = []  # Of each op that is under way.

    def before_op(self, event: OpEvent) -> None:
        self._operands.append([event.frame.pool[ref.id] for ref in event.op.operands])

    def after_op(self, event: OpEvent) -> None:
        op, operands = event.op, self._operands.pop()
        if event.written and not (spec_of(op).steers or keeps_values(op)):
            try:
                self._follow(event, operands)
            except Exception as error:
                raise explained(error, op)  # noqa: B904

    def _follow(self, event: OpEvent, operands: list[Shards]) -> None:
        op, reference = event.op, self._reference
        real = [event.frame.pool[ref.id] for ref in event.written]
        compute = bind(op, event.frame.grid, FLOAT32)
        widen = (lambda shard: shard) if spec_of(op).moves_data else _widening()

        def results(variant: _Variant, otherwise: Sequence[Shards]) -> Sequence[Shards]:
            if not variant.differs(operands):
                return otherwise
            try:
                return compute(*(map_shards(widen, variant.value(each)) for each in operands))
            except Error:  # It has drifted to an index that the real run never uses.
                return otherwise

        local = compute(*(map_shards(widen, value) for value in operands))
        exact = results(reference, local)
        for ops, variant in self._variants:
            values = results(variant, exact)
            if op in ops:
                values = list(map(_with_error, values, real, local))
            if any(ours is not theirs for ours, theirs in zip(values, exact, strict=True)):
                variant.file(real, values)
        reference.file(real, exact)

    def after_program(self, frame: Frame) -> None:
        if self._operands:
            return
        refs = frame.program.outputs or frame.program.inputs  # It may only write in place.
        values = [frame.pool[ref.id] for ref in refs if ref.id in frame.pool]
        shards = [shard for value in values for shard in spread(value, 1)]

        def worst(seen: Callable[[Shard], Shard]) -> float:
            pairs = [(seen(shard), self._reference.shard(shard)) for shard in shards]
            return max(once_each(relative_error, pairs), default=0.0)

        self.effects = [worst(variant.shard) for _, variant in self._variants]
        self.total = worst(lambda shard: shard)


def _by_device(*values: Shards) -> list[tuple[Shard, ...]]:
    count = max(len(spread(value, 1)) for value in values)
    return list(zip(*(spread(value, count) for value in values), strict=True))


def _widening() -> Callable[[Shard], Shard]:
    """Widens each shard once, so that the variants share a weight."""
    done: dict[int, Shard] = {}

    def widen(shard: Shard) -> Shard:
        if id(shard) not in done:
            done[id(shard)] = shard.float() if shard.is_floating_point() else shard
        return done[id(shard)]

    return widen


def _with_error(value: Shards, real: Shards, local: Shards) -> Shards:
    """`value`, plus the error of `real`. `local` is the right result for the real operands."""

    def disturbed(shard: Shard, made: Shard, right: Shard) -> Shard:
        made = widened(made)
        if not made.is_floating_point() or (same := made == right).all():
            return shard
        # An error that is not finite cannot be added.
        error = made.float() - right
        return torch.where(same, shard, torch.where(error.isfinite(), shard + error, made))

    return joined(once_each(disturbed, _by_device(value, real, local)))


def relative_error(values: Shard, exact: Shard) -> float:
    """The RMS error as a share of the RMS value. It is infinite if a special value differs."""
    if values is exact:
        return 0.0
    values, exact = values.double(), exact.double()
    if not math.isfinite(values.sum() + exact.sum()):
        finite = values.isfinite() & exact.isfinite()
        if not torch.isclose(values[~finite], exact[~finite], equal_nan=True).all():
            return math.inf
        values, exact = values[finite], exact[finite]
    error, size = float(torch.dist(values, exact)), float(torch.linalg.vector_norm(exact))
    return error / size if size else math.inf if error else 0.0
