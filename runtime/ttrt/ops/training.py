"""Optimizer steps."""

from ttrt.errors import UnsupportedError
from ttrt.ops.registry import op
from ttrt.tensor.shards import Shard


@op("adamw")
def adamw(
    param: Shard,
    grad: Shard,
    exp_avg: Shard,
    exp_avg_sq: Shard,
    max_exp_avg_sq: Shard | None,
    lr: float,
    beta1: float,
    beta2: float,
    beta1_pow: float,
    beta2_pow: float,
    epsilon: float,
    weight_decay: float,
    stochastic_rounding: bool,
) -> tuple[Shard, ...]:
    """Each `_pow` is its beta to the power of the step. With `max_exp_avg_sq`, this is AMSGrad."""
    if stochastic_rounding:
        raise UnsupportedError("stochastic_rounding is not supported; compile without it")
    mean = beta1 * exp_avg + (1 - beta1) * grad
    mean_square = beta2 * exp_avg_sq + (1 - beta2) * grad.square()
    peak = mean_square if max_exp_avg_sq is None else mean_square.maximum(max_exp_avg_sq)
    step = mean / (1 - beta1_pow) / ((peak / (1 - beta2_pow)).sqrt() + epsilon)
    return param - lr * (step + weight_decay * param), mean, mean_square, peak
