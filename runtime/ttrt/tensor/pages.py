"""A tensor as pages along its first dimension, so that a packed cache is never widened whole."""

from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from typing import TypeGuard

import torch

from ttrt.tensor.block_float import Blocks, Packed, Piece, pack
from ttrt.tensor.shards import Shard


def has_packed_pages(values: Shard) -> TypeGuard[Packed]:
    return isinstance(values, Packed) and values.dim() > 2 and not values.is_transposed


def read_pages(values: Shard, indices: Sequence[int]) -> Shard:
    """Those pages, in new storage."""
    if not has_packed_pages(values):
        return values.index_select(0, torch.tensor(indices, dtype=torch.int64))
    return _stacked(values, map(values.blocks.pages.__getitem__, indices)).widened()


def with_pages(values: Packed, indices: Sequence[int], new: Shard) -> Packed:
    """`values` with the pages of `new` at those indices. It shares the others."""
    pages = list(values.blocks.pages)
    for index, page in zip(indices, pack(new, values.blocks.dtype).blocks.pages, strict=True):
        pages[index] = page
    return _stacked(values, pages)


def repeated(values: Packed, count: int) -> Packed:
    """`count` pages, which go through those of `values` again and again, in no more memory."""
    return _stacked(values, islice(cycle(values.blocks.pages), count))


def without_repeats(values: Shard) -> Shard:
    """A tensor with all the same values, in which a page that is stored once appears once."""
    if not has_packed_pages(values):
        return values
    return _stacked(values, {id(page): page for page in values.blocks.pages}.values()).widened()


def _stacked(like: Packed, pages: Iterable[Piece]) -> Packed:
    pieces = tuple(pages)
    return Packed.holding(Blocks(pieces, (len(pieces), *like.blocks.shape[1:]), like.blocks.dtype))
