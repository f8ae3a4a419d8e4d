"""The rules for reductions, products and norms."""

import math
from collections.abc import Sequence
from functools import partial

from ttrt.formats.ttir.rules import RULES, lowers, same_as
from ttrt.formats.ttir.site import Site, other_axes, sizes
from ttrt.ir.shapes import axis
from ttrt.ir.specs import SPECS
from ttrt.ir.types import DType, TensorRef

same_as("cumprod cumsum cumulative linear matmul sort sparse_matmul topk")


def _reduction(
    name: str,
    site: Site,
    input: TensorRef,
    *,
    keep_dim: bool,
    dim_arg: list[int] | None = None,
) -> TensorRef:
    rank = len(input.shape)
    reduced = list(range(rank)) if dim_arg is None else sorted({axis(d, rank) for d in dim_arg})
    if reduced and name not in ("prod", "argmax"):
        return site.result(name, input, dim_arg=reduced, keep_dim=keep_dim)
    rows = site.grouped(input, other_axes(rank, reduced), reduced)
    along = {"prod": {"dim_arg": 1}, "argmax": {"dim": 1}}.get(name, {"dim_arg": [1]})
    return site.reshape(site.op(name, rows, dtype=site.dtype, out=None, **along), site.shape)


def _logical_reduction(
    extreme: str, site: Site, input: TensorRef, *, keep_dim: bool, dim_arg: list[int] | None = None
) -> TensorRef:
    truth = site.op("logical_or", input, input)
    return _reduction(extreme, site, truth, keep_dim=keep_dim, dim_arg=dim_arg)


RULES |= {
    **{name: partial(_reduction, name) for name in ("argmax", "max", "mean", "min", "prod", "sum")},
    **{name: partial(_reduction, name) for name in SPECS if name.startswith("reduce_bitwise")},
    "reduce_and": partial(_logical_reduction, "min"),
    "reduce_or": partial(_logical_reduction, "max"),
}


@lowers("dot_general")
def _dot_general(
    site: Site,
    lhs: TensorRef,
    rhs: TensorRef,
    *,
    batch_dims_lhs: list[int],
    contract_dims_lhs: list[int],
    batch_dims_rhs: list[int],
    contract_dims_rhs: list[int],
) -> TensorRef:
    rows = other_axes(len(lhs.shape), batch_dims_lhs, contract_dims_lhs)
    columns = other_axes(len(rhs.shape), batch_dims_rhs, contract_dims_rhs)
    unbatched = not (batch_dims_lhs or batch_dims_rhs)
    a = site.grouped(lhs, *[batch_dims_lhs, rows, contract_dims_lhs][unbatched:])
    b = site.grouped(rhs, *[batch_dims_rhs, contract_dims_rhs, columns][unbatched:])
    shape = sizes(lhs, batch_dims_lhs + rows) + sizes(rhs, columns)
    return site.reshape(site.op("matmul", a, b, dtype=site.dtype), shape)


@lowers("softmax")
def _softmax(
    site: Site, input: TensorRef, *, dimension: int, numeric_stable: bool = False
) -> TensorRef:
    return site.result("softmax", input, dimension=dimension, numeric_stable=True)


def _norm(
    name: str,
    site: Site,
    input: TensorRef,
    weight: TensorRef | None = None,
    bias: TensorRef | None = None,
    *,
    normalized_shape: list[int],
    epsilon: float = 1e-5,
) -> TensorRef:
    rows = site.reshape(
        input, [*input.shape[: -len(normalized_shape)], math.prod(normalized_shape)]
    )
    normalized = site.op(name, rows, weight, bias, epsilon=epsilon, dtype=site.dtype)
    return site.reshape(normalized, input.shape)


RULES |= {name: partial(_norm, name) for name in ("layer_norm", "rms_norm")}


@lowers("group_norm")
def _group_norm(
    site: Site,
    input: TensorRef,
    input_mask: TensorRef | None = None,
    weight: TensorRef | None = None,
    bias: TensorRef | None = None,
    *,
    num_groups: int,
    epsilon: float = 1e-12,
    channel_dim: int = 3,
) -> TensorRef:
    channels = [axis(channel_dim, len(input.shape))]
    order = other_axes(len(input.shape), channels) + channels
    operands = site.permute(input, order), None, weight, bias
    normalized = site.op("group_norm", *operands, num_groups=num_groups, epsilon=epsilon)
    return site.unpermute(normalized, order)


def _features_second(site: Site, input: TensorRef, dimension: int) -> TensorRef:
    at, shape = axis(dimension, len(input.shape)), input.shape
    return site.reshape(input, [math.prod(shape[:at]), shape[at], math.prod(shape[at + 1 :]), 1])


@lowers("batch_norm_inference")
def _batch_norm_inference(
    site: Site,
    operand: TensorRef,
    scale: TensorRef,
    offset: TensorRef,
    mean: TensorRef,
    variance: TensorRef,
    *,
    epsilon: float,
    dimension: int,
) -> TensorRef:
    operands = _features_second(site, operand, dimension), mean, variance, scale, offset
    return site.reshape(site.op("batch_norm_inference", *operands, epsilon=epsilon), operand.shape)


@lowers("batch_norm_training")
def _batch_norm_training(
    site: Site,
    operand: TensorRef,
    scale: TensorRef,
    offset: TensorRef,
    running_mean: TensorRef | None = None,
    running_variance: TensorRef | None = None,
    *,
    epsilon: float,
    dimension: int,
    momentum: float,
) -> Sequence[TensorRef]:
    """Its other results are the new running statistics, which ttnn writes in place."""
    if running_mean and running_variance:
        running = [site.op("assign", ref) for ref in (running_mean, running_variance)]
    else:  # Then they are those of the batch.
        running = [site.op("zeros", shape=list(t.shape), out=t.shape) for t in site.types[1:]]
        momentum = 1
    operands = _features_second(site, operand, dimension), *running, scale, offset
    normalized = site.op("batch_norm_training", *operands, epsilon=epsilon, momentum=momentum)
    return [site.reshape(normalized, operand.shape), *running]


same_as("distributed_rms_norm", epsilon=1e-5)


@lowers("distributed_layer_norm")
def _distributed_layer_norm(
    site: Site,
    input: TensorRef,
    weight: TensorRef | None = None,
    bias: TensorRef | None = None,
    residual: TensorRef | None = None,
    *,
    cluster_axis: int,
    epsilon: float = 1e-5,
) -> TensorRef:
    part = site.op("add", input, residual, dtype=DType.FLOAT32) if residual else site.wide(input)
    *rows, width = part.shape
    whole_shape = [*rows, width * site.mesh_shape[cluster_axis]]
    whole = site.op(
        "all_gather", part, all_gather_dim=-1, cluster_axis=cluster_axis, out=whole_shape
    )
    whole = site.op("layer_norm", whole, epsilon=epsilon)
    part = site.op("mesh_partition", whole, dim=-1, cluster_axis=cluster_axis, out=part.shape)
    for name, term in (("multiply", weight), ("add", bias)):
        part = site.op(name, part, site.reshape(term, [width])) if term else part
    return part
