"""The precision that each value of a program really passes through."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ttrt.ir.calls import Body, Linker, Loop
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import Work, spec_of
from ttrt.ir.types import DType, TensorRef
from ttrt.ir.walk import Walk

ROUNDING_STEPS = {
    DType.FLOAT32: 2.0**-23,
    DType.BFLOAT16: 2.0**-7,
    DType.BFLOAT8_B: 2.0**-6,
    DType.BFLOAT4_B: 2.0**-2,
}
"""The gap between neighbouring values, at most, as a share of the larger."""

MODEL_DEPTH = 128
"""What is assumed where the depth is not known: about that of a small transformer."""


def narrowest(*dtypes: DType) -> DType:
    """The least precise float type among `dtypes`; float32 if there is none."""
    floats = (dtype for dtype in dtypes if dtype.is_float)
    return max(floats, key=ROUNDING_STEPS.__getitem__, default=DType.FLOAT32)


class Rounding(NamedTuple):
    """What has happened to a value since the inputs."""

    dtype: DType = DType.FLOAT32
    """The narrowest type that it, or anything it was computed from, was rounded to."""
    depth: int | None = None
    """The longest chain of computing ops that leads to it."""
    source: str = ""
    """Where it was first rounded to `dtype`."""
    truth_values: bool = False
    """Whether it holds only zeros and ones, which every type holds exactly."""
    scores: bool = False
    """Whether it comes straight from a product with a weight, as logits do."""
    summed: bool = False
    """Whether `dtype` is a block float's whose steps a product has since averaged out."""

    def through(self, dtype: DType, source: str = "") -> "Rounding":
        """After it is also rounded to `dtype`."""
        if narrowest(self.dtype, dtype) is not self.dtype:
            return self._replace(dtype=dtype, source=source, summed=False)
        return self._replace(summed=False) if self.summed and dtype.is_block_float else self


def of_input(position: int, ref: TensorRef) -> Rounding:
    return Rounding(depth=0).through(ref.dtype, f"input {position}")


def merged(roundings: Sequence[Rounding]) -> Rounding:
    """The worst of several."""
    if not roundings:
        return Rounding(depth=0)
    worst = max(roundings, key=lambda each: ROUNDING_STEPS[each.dtype])
    depth = max(MODEL_DEPTH if each.depth is None else each.depth for each in roundings)
    truth_values = all(each.truth_values for each in roundings)
    blocks = [each.summed for each in roundings if each.dtype.is_block_float]
    return Rounding(
        worst.dtype, depth, worst.source, truth_values, summed=min(blocks, default=False)
    )


def of_result(op: Op, operands: Sequence[Rounding], target: TensorRef) -> Rounding:
    spec = spec_of(op)
    is_truth = spec.work is Work.TESTS or (spec.constant and spec.constant(op) in (0, 1))
    if is_truth or not target.dtype.is_float:
        return Rounding(depth=0, truth_values=bool(is_truth) and not spec.index_results)
    if spec.constant and _is_exact(spec.constant(op), target.dtype):
        return Rounding(depth=0)
    steering = [op.fields.get(name) for name in (*spec.indexes, spec.condition) if name]
    data = [
        (ref, rounding)
        for ref, rounding in zip(op.operands, operands, strict=True)
        if not any(ref is other for other in steering)
    ]
    before = merged([rounding for _, rounding in data])
    computes = spec.work is Work.COMPUTES
    if before.truth_values and not computes:
        return before
    if spec.weight:
        scores = len(op[spec.weight[0]].shape) == 2
    else:  # A bias, a scale or a mask leaves logits as logits.
        whole = [each for ref, each in data if each.depth and ref.shape[-1:] == target.shape[-1:]]
        scores = bool(whole) and all(each.scores for each in whole) and len(data) > computes
    summed = before.summed or (before.dtype.is_block_float and spec.weight is not None)
    depth = (before.depth or 0) + computes
    after = Rounding(before.dtype, depth, before.source, scores=scores, summed=summed)
    return after.through(target.dtype, f"op {op.index} ({op.name})")


def _is_exact(value: float, dtype: DType) -> bool:
    fraction, _ = math.frexp(value)
    return math.isinf(value) or (fraction / ROUNDING_STEPS[dtype]).is_integer()


class _Roundings(Walk[Rounding]):
    def step(
        self, body: Body, op: Op, operands: list[Rounding], targets: Sequence[TensorRef]
    ) -> Sequence[Rounding]:
        made = super().step(body, op, operands, targets)
        if not isinstance(body.links.get(op), Loop):
            return made
        # A later pass can carry any part of a loop's state into any other.
        worst = merged([*made, Rounding()])
        return [worst if ref.dtype.is_float else Rounding(depth=0) for ref in targets]

    def op(self, op: Op, operands: list[Rounding], targets: Sequence[TensorRef]) -> list[Rounding]:
        return [of_result(op, operands, target) for target in targets]

    def either(self, op: Op, choices: list[list[Rounding]]) -> list[Rounding]:
        return [merged(column) for _, *column in zip(op.results, *choices, strict=False)]


class Roundings(NamedTuple):
    outputs: list[Rounding]
    updated: dict[int, Rounding]
    """Of the inputs that are written in place, by position."""


def roundings_of(binary: Binary, program: Program) -> Roundings:
    body = Linker(binary.programs).body(program.index)
    inputs = [of_input(position, ref) for position, ref in enumerate(program.inputs)]
    returned, count = _Roundings().body(body, inputs), len(body.outputs)
    return Roundings(returned[:count], dict(zip(body.updated, returned[count:], strict=True)))
