"""Softmax and the norms, whole or with their last dimension split over devices."""

import torch
from torch.nn import functional

from ttrt.arithmetic.base import Arithmetic, affine
from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.types import TILE
from ttrt.ops.activations import activate
from ttrt.ops.collective import on_each_device, require_device
from ttrt.ops.registry import Operands, op
from ttrt.tensor.shards import Shard, Shards


def _per_feature(values: Shard | None, features: int) -> Shard | None:
    """A weight or bias as a vector. The compiler folds one into rows, or gives it unit axes."""
    if values is not None and values.numel() != features:
        raise Error(f"a tensor of shape {list(values.shape)} does not fit {features} features")
    return None if values is None else values.reshape(features)


def _affine(values: Shard, weight: Shard | None, bias: Shard | None) -> Shard:
    """Scale and shift along the last dimension."""
    return affine(values, *(_per_feature(term, values.shape[-1]) for term in (weight, bias)))


def _plus(input: Shard, residual: Shard | None) -> Shard:
    if residual is not None and residual.shape != input.shape:
        raise Error(f"its residual has shape {list(residual.shape)}, not {list(input.shape)}")
    return input if residual is None else input + residual


# torch computes this in float32 by itself.
@op("softmax", operands=Operands.MATCHED)
def softmax(input: Shard, dimension: int, numeric_stable: bool, arithmetic: Arithmetic) -> Shard:
    return arithmetic.softmax(input, dimension, numeric_stable)


@op("layer_norm")
def layer_norm(
    input: Shard, weight: Shard | None, bias: Shard | None, epsilon: float, arithmetic: Arithmetic
) -> Shard:
    weight, bias = (_per_feature(term, input.shape[-1]) for term in (weight, bias))
    return arithmetic.layer_norm(input, weight, bias, epsilon)


@op("rms_norm", "dit_rms_norm_unary_fused")
def rms_norm(
    input: Shard,
    weight: Shard | None = None,
    bias: Shard | None = None,
    residual_input: Shard | None = None,
    *,
    epsilon: float,
    activation: str | None,
    arithmetic: Arithmetic,
) -> Shard:
    weight, bias = (_per_feature(term, input.shape[-1]) for term in (weight, bias))
    normalized = arithmetic.rms_norm(_plus(input, residual_input), weight, bias, epsilon)
    return activate(normalized, arithmetic, activation)


@op("group_norm")
def group_norm(
    input: Shard,
    weight: Shard | None,
    bias: Shard | None,
    num_groups: int,
    epsilon: float,
    arithmetic: Arithmetic,
) -> Shard:
    """The batch is the first dimension, and the channels are the last."""
    channels = input.shape[-1]
    if num_groups < 1 or channels % num_groups:
        raise Error(f"{channels} channels do not split into {num_groups} groups")
    weight, bias = (_per_feature(term, channels) for term in (weight, bias))
    # torch's kernel for channels-last strides loses the variance when the mean is large.
    planes = input.movedim(-1, 1).contiguous()
    return arithmetic.group_norm(planes, num_groups, weight, bias, epsilon).movedim(1, -1)


@op("batch_norm_inference")
def batch_norm_inference(
    input: Shard,
    running_mean: Shard,
    running_var: Shard,
    weight: Shard | None,
    bias: Shard | None,
    epsilon: float,
    arithmetic: Arithmetic,
) -> Shard:
    """The channels are the second dimension."""
    terms = (weight, bias, running_mean, running_var)
    weight, bias, mean, variance = (_per_feature(term, input.shape[1]) for term in terms)
    assert mean is not None and variance is not None
    return arithmetic.batch_norm(input, mean, variance, weight, bias, epsilon)


@op("batch_norm_training")
def batch_norm_training(
    input: Shard,
    running_mean: Shard | None,
    running_var: Shard | None,
    weight: Shard | None,
    bias: Shard | None,
    epsilon: float,
    momentum: float,
    arithmetic: Arithmetic,
) -> tuple[Shard, ...]:
    """Unlike torch's, the running variance follows the biased variance of the batch."""
    variance, mean = torch.var_mean(input, (0, *range(2, input.dim())), correction=0)
    updates = [
        (1 - momentum) * running + momentum * batch.reshape(running.shape)
        for running, batch in ((running_mean, mean), (running_var, variance))
        if running is not None
    ]
    return batch_norm_inference(input, mean, variance, weight, bias, epsilon, arithmetic), *updates


@op("distributed_rms_norm")
def distributed_rms_norm(
    input: Shards,
    weight: Shards | None,
    residual: Shards | None,
    cluster_axis: int,
    epsilon: float,
    op: Op,
    grid: Grid,
    arithmetic: Arithmetic,
) -> Shards:
    require_device(op)

    def normalize(values: Shard, mean_square: Shard, weight: Shard | None = None) -> Shard:
        return _affine(values * (mean_square + epsilon).rsqrt(), weight, None)

    values = input if residual is None else on_each_device(_plus, grid, input, residual)
    local = on_each_device(lambda shard: arithmetic.mean(shard.square(), (-1,), True), grid, values)
    overall = grid.collect(
        local, cluster_axis, lambda shards: arithmetic.mean(torch.stack(shards), (0,), False)
    )
    return on_each_device(normalize, grid, values, overall, weight)


def _row_sums(arithmetic: Arithmetic, *terms: Shard) -> Shard:
    """Each statistic that devices exchange is the first column of a tile of its own."""
    sums = torch.stack([arithmetic.sum(term, (-1,), False) for term in terms], -1)
    return functional.pad(sums.unsqueeze(-1), (0, TILE - 1)).flatten(-2)


@op("rms_norm_pre_all_gather")
def rms_norm_pre_all_gather(input: Shard, residual: Shard | None, arithmetic: Arithmetic) -> Shard:
    return _row_sums(arithmetic, _plus(input, residual).square())


@op("layer_norm_pre_all_gather")
def layer_norm_pre_all_gather(
    input: Shard, residual_input: Shard | None, arithmetic: Arithmetic
) -> Shard:
    values = _plus(input, residual_input)
    return _row_sums(arithmetic, values.square(), values)


@op("layer_norm_post_all_gather")
def layer_norm_post_all_gather(
    input: Shard,
    stats: Shard,
    weight: Shard | None,
    bias: Shard | None,
    epsilon: float,
    arithmetic: Arithmetic,
) -> Shard:
    """`stats` holds every device's sum of squares and sum, side by side."""
    if stats.shape[-1] % (2 * TILE):
        raise Error(f"its stats, of shape {list(stats.shape)}, are not two tiles for each device")
    sums = torch.unflatten(stats[..., ::TILE], -1, (-1, 2))
    moments = arithmetic.mean(sums, (-2,), False).reshape(*input.shape[:-1], 2) / input.shape[-1]
    mean_square, mean = torch.split(moments, 1, -1)
    return _affine((input - mean) * (mean_square - mean.square() + epsilon).rsqrt(), weight, bias)
