"""Rotary position embeddings: input * cos + rotated input * sin."""

import torch
from torch.nn import functional

from ttrt.errors import Error
from ttrt.ir.types import TILE
from ttrt.ops.registry import Result, op
from ttrt.tensor.shards import Shard


def _rotate(
    input: Shard, rotated: Shard, cos: Shard, sin: Shard, rows: slice, result: Result
) -> Shard:
    """Use only these rows of the caches, which may be longer than the input."""
    if rows.stop > cos.shape[-2]:
        raise Error(f"position {rows.stop - 1} is outside the {cos.shape[-2]} rows of cos and sin")
    cos, sin = (cache[..., rows, :].expand_as(input) for cache in (cos, sin))
    return result.arithmetic.rotate(input, cos, rotated, sin)


@op("rotary_embedding")
def rotary_embedding(
    input: Shard, cos_cache: Shard, sin_cache: Shard, token_index: int | None, result: Result
) -> Shard:
    """With `token_index`, every row of the input is at that one position."""
    length = input.shape[-2]
    rows = slice(0, length) if token_index is None else slice(token_index, token_index + 1)
    first, second = input.chunk(2, -1)
    output = _rotate(input, torch.cat([-second, first], -1), cos_cache, sin_cache, rows, result)
    # The card's result includes the padding of its last tile, and the compiler slices that off.
    padding = -length % TILE
    return functional.pad(output, (0, 0, 0, padding)) if result.shape[-2] > length else output


@op("rotary_embedding_llama")
def rotary_embedding_llama(
    input: Shard,
    cos_cache: Shard,
    sin_cache: Shard,
    trans_mat: Shard,
    is_decode_mode: bool,
    result: Result,
) -> Shard:
    """One tile of `trans_mat` rotates each tile of features.

    In decode mode the input is [1, users, heads, width], and the heads of a user share one row.
    """
    width = input.shape[-1]
    tiles = functional.pad(input, (0, -width % TILE)).reshape(*input.shape[:-1], -1, TILE)
    matrix = trans_mat.reshape(-1, TILE)[:TILE]
    rotated = result.arithmetic.product(tiles, matrix).flatten(-2)[..., :width]
    rows = slice(0, 1 if is_decode_mode else input.shape[-2])
    return _rotate(input, rotated, cos_cache, sin_cache, rows, result)
