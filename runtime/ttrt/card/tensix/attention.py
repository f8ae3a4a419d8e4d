"""Flash attention: a chunk of keys at a time, with a running maximum, sum and output."""

from functools import reduce

import torch
from torch.nn import functional

from ttrt.card.tensix import functions
from ttrt.card.tensix.core import Core
from ttrt.card.tensix.matmul import quick_product
from ttrt.card.tensix.reductions import row_sums
from ttrt.ir.types import TILE, DType
from ttrt.tensor.shards import Shard

_HIDDEN = torch.finfo(torch.bfloat16).min  # The matrix unit knows no infinity.


def _chunk_mask(
    mask: Shard | None, causal: bool, queries: int, keys: slice, scale: float
) -> Shard | None:
    if causal:
        return torch.full((queries, keys.stop - keys.start), _HIDDEN).triu_(1)
    return None if mask is None else mask[..., keys] / scale


def attend(
    core: Core,
    chunk: int,
    query: Shard,
    key: Shard,
    value: Shard,
    mask: Shard | None,
    scale: float,
    causal: bool,
) -> Shard:
    """Scores, sums and outputs are stored as bfloat16, and the packer adds to them there."""

    def stored(values: Shard) -> Shard:
        return core.pack(values, core.scratch)

    def product(a: Shard, b: Shard) -> Shard:
        grouped = a.reshape(len(a), b.shape[1], -1, a.shape[-1])  # Heads that share their keys.
        sums = quick_product(core, grouped, b, None, DType.BFLOAT16, 1)
        return stored(sums).reshape(*a.shape[:3], -1)

    length, rows = key.shape[2], query.shape[:3]
    mask = None if mask is None else mask.expand(*mask.shape[:-1], length)
    top = stored(torch.full((*rows, 1), _HIDDEN))
    sums, output = (top.new_zeros(*rows, width) for width in (TILE, value.shape[-1]))
    for start in range(0, length, chunk):
        keys = slice(start, min(start + chunk, length))
        seeing = ..., slice(start * causal, None), slice(None)
        scores = product(query[seeing], key[:, :, keys].mT)
        if (added := _chunk_mask(mask, causal, scores.shape[2], keys, scale)) is not None:
            scores = (scores + stored(added)).clamp_(min=_HIDDEN)
        highest = torch.maximum(top[seeing], scores.amax(-1, keepdim=True))
        powers = stored(functions.quick_exp(core, core.subtract(scores, highest) * scale))
        decay = stored((core.subtract(top[seeing], highest) * scale).exp())
        columns = functional.pad(powers, (0, -powers.shape[-1] % TILE)).split(TILE, -1)
        fresh = reduce(torch.add, columns), product(powers, value[:, :, keys])
        for running, more in zip((sums, output), fresh, strict=True):
            running[seeing] = core.multiply(running[seeing], decay, core.scratch) + more
        top[seeing] = highest
    return core.multiply(output, functions.reciprocal(core, row_sums(core, sums)))
