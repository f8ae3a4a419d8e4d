"""The arithmetic that a formula computes in."""

import math
from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any

import torch
from torch.nn import functional

from ttrt.arithmetic import convolutions, products
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ir.types import DType
from ttrt.tensor.casts import rounded
from ttrt.tensor.shards import Shard

Formula = Callable[..., Any]
Sizes = convolutions.Sizes
Dims = list[int] | tuple[int, ...] | None


class Closeness(StrEnum):
    """How close an op's result is to the chip's."""

    EXACT = "exact"
    APPROXIMATE = "approximate"
    UNMODELLED = "not modelled"


def affine(values: Shard, weight: Shard | None, bias: Shard | None) -> Shard:
    values = values if weight is None else values * weight
    return values if bias is None else values + bias


class Arithmetic:
    """torch's own, with each result rounded to its declared dtype.

    Formulas take their products, sums and functions from here. Where the chip has one kernel for
    several steps, as for a norm, there is one method, since the kernel decides where to round.
    """

    name = "torch"
    rounds = True
    precision = torch.float64
    """What floats are kept in, if it does not round."""
    models_chip = False

    def __str__(self) -> str:
        return self.name

    def on(self, system: Record | None) -> "Arithmetic":
        """The same arithmetic, on the chips of a system descriptor."""
        return self

    def for_op(self, op: Op) -> "Arithmetic":
        """The same arithmetic, under the settings of one op."""
        return self

    def match(self, op: Op) -> Closeness:
        return Closeness.UNMODELLED

    def idle_overrides(self, ops: Iterable[Op]) -> list[str]:
        """The user's overrides that choose none of `ops` that takes a compute config."""
        return []

    def function(self, name: str, formula: Formula) -> Formula:
        """How to compute the op or activation of this name, which `formula` defines."""
        return formula

    def round(self, values: Shard, dtype: DType) -> Shard:
        return rounded(values, dtype)

    def multiply(self, a: Shard, b: Shard, bias: Shard | None, dtype: torch.dtype) -> Shard:
        """`a @ b + bias`, for a result of `dtype`."""
        return products.multiply(a, b, bias, dtype)

    def product(self, a: Shard, b: Shard) -> Shard:
        """`a @ b`, as one step of a longer formula."""
        return a @ b

    def convolve(
        self,
        input: Shard,
        weight: Shard,
        bias: Shard | None,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
    ) -> Shard:
        return convolutions.convolve(input, weight, bias, stride, padding, dilation, groups)

    def convolve_transposed(
        self,
        input: Shard,
        weight: Shard,
        stride: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
    ) -> Shard:
        return torch.conv_transpose2d(input, weight, None, stride, padding, 0, groups, dilation)

    def sum(self, values: Shard, dims: Dims, keep: bool) -> Shard:
        """Of everything, if there are no `dims`."""
        return values.sum(dims, keep)

    def mean(self, values: Shard, dims: Dims, keep: bool) -> Shard:
        return values.mean(dims, keep)

    def softmax(self, values: Shard, dim: int, stable: bool = True) -> Shard:
        """Unless it is `stable`, a row is zero if the sum of its exponentials is out of range."""
        weights = values.softmax(dim)
        if stable or not values.numel():
            return weights
        wide = torch.promote_types(values.dtype, torch.float32)
        limit = -math.log(torch.finfo(wide).tiny)
        # The logarithm of a row's sum is close to its largest value, which is cheaper to find.
        if values.amax(dim).abs_().max().item() < limit - math.log(values.numel()):
            return weights
        return weights.masked_fill(values.to(wide).logsumexp(dim, keepdim=True).abs() > limit, 0)

    def layer_norm(
        self, values: Shard, weight: Shard | None, bias: Shard | None, epsilon: float
    ) -> Shard:
        return functional.layer_norm(values, values.shape[-1:], weight, bias, epsilon)

    def rms_norm(
        self, values: Shard, weight: Shard | None, bias: Shard | None, epsilon: float
    ) -> Shard:
        scale = (self.mean(values * values, (-1,), True) + epsilon).rsqrt()
        return affine(values * scale, weight, bias)

    def group_norm(
        self, values: Shard, groups: int, weight: Shard | None, bias: Shard | None, epsilon: float
    ) -> Shard:
        """In this norm and the next, the channels are the second dimension."""
        return torch.group_norm(values, groups, weight, bias, epsilon)

    def batch_norm(
        self,
        values: Shard,
        mean: Shard,
        variance: Shard,
        weight: Shard | None,
        bias: Shard | None,
        epsilon: float,
    ) -> Shard:
        return torch.native_batch_norm(values, weight, bias, mean, variance, False, 0, epsilon)[0]

    def attend(
        self, query: Shard, key: Shard, value: Shard, mask: Shard | None, scale: float, causal: bool
    ) -> Shard:
        """`mask` joins the scores after scaling. Query heads may share a key head."""
        # With unequal widths, torch would hold all the scores at once.
        width = max(key.shape[-1], value.shape[-1])
        queries, keys, values = (_widened(operand, width) for operand in (query, key, value))
        return functional.scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=causal, scale=scale, enable_gqa=True
        )[..., : value.shape[-1]]

    def quantize(self, steps: Shard, zero_point: Shard | float, dtype: torch.dtype) -> Shard:
        """Whole numbers that fit `dtype`. Ties go to the even step."""
        bounds = torch.iinfo(dtype)
        return (steps.round().double() + zero_point).clamp(bounds.min, bounds.max)

    def rotate(self, values: Shard, cos: Shard, rotated: Shard, sin: Shard) -> Shard:
        """`values * cos + rotated * sin`."""
        return (values * cos).addcmul_(rotated, sin)


def _widened(values: Shard, width: int) -> Shard:
    missing = width - values.shape[-1]
    return functional.pad(values, (0, missing)) if missing else values


class Float64(Arithmetic):
    """The reference: floats are float64, and no result is rounded to its declared dtype."""

    name = "float64"
    rounds = False


class Float32(Float64):
    """A quicker reference, which is close enough to measure the chip's errors by."""

    name = "float32"
    precision = torch.float32


TORCH, FLOAT32, FLOAT64 = Arithmetic(), Float32(), Float64()
