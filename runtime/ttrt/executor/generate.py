"""Make up valid inputs: whatever ends up as an index stays in range."""

import math

import torch

from ttrt import limits
from ttrt.analysis.fan_in import fan_ins
from ttrt.analysis.index_bounds import exact_integers, index_bounds
from ttrt.errors import Error, OutOfMemoryError, located
from ttrt.executor.hooks import Hook, OpEvent
from ttrt.executor.mesh import open_mesh
from ttrt.ir.dataflow import Dataflow
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.types import DType, TensorRef
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.indexing import IndexRangeError
from ttrt.tensor.shards import Shard

INITS = ("scaled", "randn", "arange", "ones", "zeros")

_PLAIN_INTEGERS = 100  # Integers that index nothing are drawn below this.
_TRIALS = 64


def generate_inputs(
    binary: Binary,
    program: int | str = 0,
    *,
    seed: int = 0,
    init: str = "scaled",
    ones_density: int = 1,
    allow_native_code: bool = False,
) -> list[Shard]:
    """Inputs for a program, the same on every device.

    "scaled" is "randn" with each weight divided by the root of its fan-in, as a network starts out.
    Weights of unit variance would make a correct model amplify its rounding errors.

    Bounds are traced back from each op that takes indices. Where arithmetic lies on the way, the
    program is tried, and the ranges are narrowed or shifted until it accepts them.
    """
    if init not in INITS:
        raise Error(f"there is no init {init!r}; choose from {', '.join(INITS)}")
    chosen = binary.program(program)
    with located(binary.name):
        flow = Dataflow(binary, chosen)
        _require_host_memory(chosen)
        bounds = index_bounds(flow)
        terms = fan_ins(flow) if init == "scaled" else [1] * len(bounds)
    sizes = [
        max(1, min(bound.size, exact_integers(ref.dtype))) if bound else 0
        for ref, bound in zip(chosen.inputs, bounds, strict=True)
    ]
    ranges = [range(size) if size else None for size in sizes]

    def draw() -> list[Shard]:
        generator = torch.Generator().manual_seed(seed % 2**64)
        return [
            _expert_mapping(ref, *bound.mapping)
            if bound and bound.mapping
            else _draw(ref, span, fan_in, init, ones_density, generator)
            for ref, bound, span, fan_in in zip(chosen.inputs, bounds, ranges, terms, strict=True)
        ]

    unsure = [at for at, bound in enumerate(bounds) if bound and not bound.sure]
    if not unsure:
        return draw()
    trials = open_mesh(chosen.mesh_shape, allow_native_code=allow_native_code)
    for _ in range(_TRIALS):
        inputs, last = draw(), _LastOp()
        try:
            trials.submit(binary, inputs, program, hooks=[last])
            return inputs
        except IndexRangeError as error:
            feeding = index_bounds(flow, only=last.op)
            suspects = {at: span for at in unsure if feeding[at] and (span := ranges[at])}
            if any(len(span) > 1 for span in suspects.values()):
                for at, span in suspects.items():
                    ranges[at] = span[: max(1, len(span) // 2)]
                continue
            if not suspects:
                break
            at, span = suspects.popitem()
            ranges[at] = _shifted(span, error.value, sizes[at], chosen.inputs[at].dtype)
            if ranges[at] == span:
                break
    raise Error(f"{binary.name}: no generated inputs give {last.op} valid indices; pass --inputs")


class _LastOp(Hook):
    op: Op | None = None

    def before_op(self, event: OpEvent) -> None:
        self.op = event.op


def _shifted(span: range, offender: float, size: int, dtype: DType) -> range:
    """Even one value fails, so start over where an offset would give index 0."""
    if not math.isfinite(offender):
        return span
    start, stop = span.start - math.floor(offender), exact_integers(dtype)
    lowest = -stop if CARRIERS[dtype].is_signed else 0
    return range(start, min(start + size, stop)) if lowest <= start < stop else span


def _require_host_memory(program: Program) -> None:
    size = sum(ref.type.volume * CARRIERS[ref.dtype].itemsize for ref in program.inputs)
    if size > limits.host_bytes():
        raise OutOfMemoryError(f"its inputs take {size >> 20:,} MB, more than the host allows")


def _expert_mapping(ref: TensorRef, experts: int, devices: int) -> Shard:
    """Each device holds an equal run of the experts. Random ones would overfill some."""
    positions = torch.arange(ref.type.volume).reshape(ref.shape)
    expert, device = positions // max(devices, 1) % max(experts, 1), positions % max(devices, 1)
    run = experts // max(devices, 1)
    return ((device * run <= expert) & (expert < (device + 1) * run)).to(CARRIERS[ref.dtype])


def _draw(
    ref: TensorRef,
    span: range | None,
    fan_in: int,
    init: str,
    density: int,
    generator: torch.Generator,
) -> Shard:
    carrier = CARRIERS[ref.dtype]
    is_random = init in ("scaled", "randn")
    if is_random and span is None and ref.dtype.is_float:
        return torch.randn(ref.shape, dtype=carrier, generator=generator).div_(fan_in**0.5)
    if is_random:
        span = span or range(_PLAIN_INTEGERS)
        return torch.randint(span.start, span.stop, ref.shape, generator=generator).to(carrier)
    if init == "arange":
        values = torch.arange(ref.type.volume).reshape(ref.shape)
    elif init == "ones":
        values = (torch.randint(density, ref.shape, generator=generator) == 0).long()
    else:
        values = torch.zeros(ref.shape, dtype=torch.int64)
    return (values % len(span) + span.start if span else values).to(carrier)
