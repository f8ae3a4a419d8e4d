"""Tensors in a few words."""

from collections.abc import Sequence

import numpy as np
import torch

from ttrt.compare.metrics import Element
from ttrt.tensor.casts import computable
from ttrt.tensor.pages import without_repeats
from ttrt.tensor.shards import Shard, distinct, same_bits


def describe_values(shards: Sequence[Shard]) -> str:
    if not shards[0].numel():
        return "empty"
    different = distinct(tuple(shards))
    values = (without_repeats(shard).to(computable(shard.dtype)) for shard in different)
    bounds = torch.stack([torch.stack(each.aminmax()) for each in values])
    text = f"values from {bounds.min().item():.6g} to {bounds.max().item():.6g}"
    if not bounds.isfinite().all():
        text = f"{count_nonfinite(different):,} of {shards[0].numel():,} values NaN or Inf"
    if len(shards) == 1:
        return text
    alike = all(same_bits(different[0], other) for other in different[1:])
    return f"{text}, {'the same on all' if alike else 'a shard on each of'} {len(shards)} devices"


def count_nonfinite(shards: Sequence[Shard]) -> int:
    """On the device that has the most."""
    return max(int((~shard.isfinite()).sum()) for shard in distinct(tuple(shards)))


def worst_elements(actual: Shard, expected: Shard, count: int) -> list[str]:
    ours, theirs = actual.double().flatten(), expected.double().flatten()
    errors = (ours - theirs).abs()
    lines = []
    for kind, sizes in (("absolute", errors), ("relative", errors / theirs.abs())):
        for at in sizes.where(errors != 0, 0).topk(min(count, len(sizes))).indices.tolist():
            position = tuple(map(int, np.unravel_index(at, actual.shape)))
            if errors[at] != 0:
                lines.append(
                    f"worst {kind}: {Element(position, ours[at].item(), theirs[at].item())}"
                )
    return lines
