"""Ops that make a tensor from attributes alone, and the random ones."""

import torch

from ttrt.errors import Error
from ttrt.ir.fields import read_dtype
from ttrt.ops.registry import Result, op
from ttrt.tensor.casts import CARRIERS, rounded
from ttrt.tensor.shards import Shard


@op("full")
def full(shape: list[int], fill_value: float, result: Result) -> Shard:
    exact = torch.int64 if isinstance(fill_value, int) else torch.float32
    value = torch.tensor(fill_value, dtype=exact)
    if not result.type.dtype.is_block_float:
        # The literal was rounded to its dtype when the program was written, so a reference
        # execution has the same one.
        value = rounded(value, result.type.dtype)
    return value.expand(shape)


@op("zeros", "empty")
def zeros(shape: list[int], result: Result) -> Shard:
    return full(shape, 0, result)


@op("ones")
def ones(shape: list[int], result: Result) -> Shard:
    return full(shape, 1, result)


@op("arange")
def arange(start: float, end: float, step: float, result: Result) -> Shard:
    if (end - start) * step < 0:  # torch refuses a range that runs the wrong way.
        end = start
    return torch.arange(start, end, step, dtype=torch.float64)[: result.type.volume]


@op("constant")
def constant(input: memoryview, input_dtype: str, result: Result) -> Shard:
    dtype = read_dtype(input_dtype)
    if dtype.is_block_float:
        raise Error(f"a constant's data cannot be {dtype}")
    if not len(input):
        return torch.empty(result.shape, dtype=result.dtype)
    values = torch.frombuffer(input, dtype=CARRIERS[dtype])
    return result.cast(values).reshape(result.shape)


def seeded(seed: int) -> torch.Generator:
    """Random ops repeat exactly for a seed, 0 included. The numbers are not the chip's."""
    return torch.Generator().manual_seed(seed)


@op("rand")
def rand(size: list[int], low: float, high: float, seed: int, result: Result) -> Shard:
    values = torch.rand(size, generator=seeded(seed), dtype=torch.float32) * (high - low) + low
    if result.dtype.is_floating_point and high > low:  # Rounding must not reach `high`.
        bounds = torch.tensor([high, low], dtype=CARRIERS[result.type.dtype])
        values = values.clamp(max=bounds[0].nextafter(bounds[1]).item())
    return values


@op("dropout")
def dropout(
    input: Shard, prob: float, scale: float, seed: int, use_per_device_seed: bool, device_index: int
) -> Shard:
    generator = seeded(seed + device_index * use_per_device_seed)
    kept = torch.rand(input.shape, generator=generator, dtype=torch.float32) >= prob
    return torch.where(kept, input * scale, 0)
