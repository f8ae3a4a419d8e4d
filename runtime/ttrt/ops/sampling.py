"""Choosing the next token."""

import torch

from ttrt.ir.specs.reduction import SAMPLING_K_BOUND
from ttrt.ir.types import TILE
from ttrt.ops.creation import seeded
from ttrt.ops.registry import op
from ttrt.tensor.indexing import checked_indices
from ttrt.tensor.shards import Shard


@op("sampling")
def sampling(
    input_values: Shard, input_indices: Shard, k: Shard, p: Shard, temp: Shard, seed: int | None
) -> Shard:
    """Draw from each user's best `k`, cut short once their probability has passed `p`.

    `temp` multiplies the scores: it is one over the temperature. The best candidate always stays.
    """
    scores, order = input_values.flatten(0, -2).sort(descending=True, stable=True)
    scores = scores[:, :TILE] * temp.reshape(-1, 1)
    counts = (
        checked_indices(k, SAMPLING_K_BOUND, "values that k can have").reshape(-1, 1).clamp(min=1)
    )
    ranks = torch.arange(scores.shape[1])
    mass = scores.masked_fill(ranks >= counts, -torch.inf).softmax(-1).cumsum(-1)
    last = (mass <= p.reshape(-1, 1)).sum(-1, keepdim=True).minimum(counts - 1).minimum(ranks[-1])
    draws = torch.rand(last.shape, generator=seeded(seed or 0), dtype=torch.float32)
    drawn = (mass <= draws * mass.gather(1, last)).sum(-1, keepdim=True).minimum(last)
    return input_indices.flatten(0, -2).gather(1, order.gather(1, drawn))
