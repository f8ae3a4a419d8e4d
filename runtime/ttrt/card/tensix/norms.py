"""Softmax and the norms, step by step as their kernels take them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ttrt.card.tensix import functions
from ttrt.card.tensix.core import Core, truncated
from ttrt.card.tensix.reductions import row_sums
from ttrt.tensor.shards import Shard


def softmax(core: Core, values: Shard, stable: bool) -> Shard:
    """Along the last dimension."""
    if stable:
        values = core.subtract(values, values.amax(-1, keepdim=True))
    powers = functions.exp(core, truncated(values, 10))
    return core.multiply(powers, functions.reciprocal(core, row_sums(core, powers)))


def general_softmax(core: Core, values: Shard) -> Shard:
    """The kernel for other dimensions. It is stable, and only its reciprocal approximates."""
    shifted = truncated(core.subtract(values, values.amax(-1, keepdim=True)), 10)
    powers = functions.exp(replace(core, approximate=False), shifted)
    is_quick = core.approximate and not core.wormhole
    invert = functions.quick_reciprocal if is_quick else partial(functions.reciprocal, core)
    return core.multiply(powers, invert(truncated(row_sums(core, powers), 10)))


def normalized_by(
    core: Core, values: Shard, mean: Callable[[Shard], Shard], epsilon: float, centred: bool
) -> Shard:
    if centred:
        values = core.subtract(values, mean(values))
    variance = mean(core.multiply(values, values))
    floor = truncated(variance.new_tensor(epsilon), 7)
    return core.multiply(values, functions.rsqrt(core, core.add(variance, floor)))


def normalized(core: Core, values: Shard, epsilon: float, centred: bool) -> Shard:
    """Along the last dimension: a layer norm if `centred`, and otherwise an RMS norm."""
    return normalized_by(core, values, lambda x: row_sums(core, x) / x.shape[-1], epsilon, centred)


def affine(core: Core, values: Shard, weight: Shard | None, bias: Shard | None) -> Shard:
    values = values if weight is None else core.multiply(values, weight)
    return values if bias is None else core.add(values, bias)
