"""The arithmetic that a formula computes in."""

import torch

from ttrt.arithmetic import products
from ttrt.errors import Error
from ttrt.tensor.shards import Shard


class Arithmetic:
    """torch's own, with each result rounded to its declared dtype."""

    name = "torch"
    rounds = True

    def multiply(self, a: Shard, b: Shard, bias: Shard | None, dtype: torch.dtype) -> Shard:
        """`a @ b + bias`, for a result of `dtype`."""
        return products.multiply(a, b, bias, dtype)


class Float64(Arithmetic):
    """The reference: floats are float64, and no result is rounded to its declared dtype."""

    name = "float64"
    rounds = False


TORCH, FLOAT64 = Arithmetic(), Float64()


def arithmetic_named(name: str) -> Arithmetic:
    if name != TORCH.name:
        raise Error(f"there is no arithmetic {name!r}; choose from {TORCH.name}")
    return TORCH
