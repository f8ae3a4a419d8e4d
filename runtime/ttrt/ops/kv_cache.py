"""Key and value caches, which are updated in place.

A plain cache is [users, heads, positions, width]. A paged one is [pages, heads, page size, width],
and each row of its page table lists the pages of one user.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

import torch

from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.specs.attention import capacity
from ttrt.ir.types import TILE
from ttrt.ops.collective import on_each_device
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.indexing import checked_indices
from ttrt.tensor.pages import has_packed_pages, read_pages, with_pages
from ttrt.tensor.shards import Shard, Shards

SKIPPED = -1
"""The position of a user who takes no part, or a page that is not to be filled."""


def checked_positions(positions: Shard, users: int, op: Op) -> list[int]:
    """A position or `SKIPPED` for each user. The card reads unsigned ones as signed."""
    if positions.numel() < users:
        raise Error(f"it has {positions.numel()} positions for {users} users")
    signed, limit = positions.flatten().int(), capacity(op)
    chosen: list[int] = signed.tolist()[:users]
    if not all(SKIPPED <= position < limit for position in chosen):
        checked_indices(signed[:users], limit, "positions of the cache", SKIPPED)
    return chosen


def checked_pages(entries: Shard, cache: Shard, lowest: int = 0) -> Shard:
    """Check only entries that are used: the rest of a page table may hold anything."""
    return checked_indices(entries.int(), len(cache), "pages of the cache", lowest)


def _copy(cache: Shard, result: Result) -> Shard:
    return cache.to(result.dtype, memory_format=torch.contiguous_format, copy=True)


class _Draft:
    """A copy of a cache, in which some pages can be written. A packed one shares the others."""

    def __init__(self, cache: Shard, pages: Iterable[int], result: Result) -> None:
        self._result = result
        self._pages: Sequence[int]
        self._packed = cache if has_packed_pages(cache) and not result.is_unrounded else None
        if self._packed is None:
            self._values, self._pages = _copy(cache, result), range(cache.shape[0])
        else:
            self._pages = sorted(set(pages))
            self._values = read_pages(cache, self._pages)

    def __getitem__(self, page: int) -> Shard:
        return self._values[bisect_left(self._pages, page)]

    def finished(self) -> Shard:
        if self._packed is None:
            return self._values
        rounded = self._result.arithmetic.round(self._values, self._result.type.dtype)
        return with_pages(self._packed, self._pages, rounded)


def _require_fit(cache: Shard, heads: int, width: int) -> None:
    if (heads, width) != (cache.shape[1], cache.shape[3]):
        raise Error(f"{heads} heads of width {width} do not fit a cache of {list(cache.shape)}")


def _fill(target: Shard, tokens: Shard) -> None:
    """The card copies whole tiles, so padding clears the positions up to the end of the last."""
    length = tokens.shape[-2]
    target[..., :length, :] = tokens
    target[..., length : length + -length % TILE, :] = 0


@op("fill_cache", operands=Operands.STORED)
def fill_cache(cache: Shard, input: Shard, batch_offset: int, result: Result) -> Shard:
    users, heads, length, width = input.shape
    _require_fit(cache, heads, width)
    if batch_offset + users > len(cache) or length > cache.shape[2]:
        raise Error(
            f"{list(input.shape)} at user {batch_offset} is outside a cache of {list(cache.shape)}"
        )
    draft = _Draft(cache, range(batch_offset, batch_offset + users), result)
    for user, tokens in enumerate(input, batch_offset):
        _fill(draft[user], tokens)
    return draft.finished()


@op("update_cache", operands=Operands.STORED)
def update_cache(
    cache: Shards,
    input: Shards,
    update_index: Shards,
    batch_offset: int,
    result: Result,
    op: Op,
    grid: Grid,
) -> Shards:
    """`input` is [1, heads, rows, width], and the users' rows start at `batch_offset`.

    The host reads one position, from the first device, and uses it for all users on all devices.
    """
    first = grid.everywhere(update_index)[0].flatten()[0]
    position = int(checked_indices(first, capacity(op), "positions of the cache"))

    def update(cache: Shard, input: Shard) -> Shard:
        _require_fit(cache, input.shape[1], input.shape[3])
        tokens = input[0, :, batch_offset : batch_offset + len(cache)].transpose(0, 1)
        if len(tokens) < len(cache):
            raise Error(f"it has {len(tokens)} rows from {batch_offset} on, for {len(cache)} users")
        cache = _copy(cache, result)
        cache[:, :, position] = tokens
        return cache

    return on_each_device(update, grid, cache, input)


@op("paged_fill_cache", operands=Operands.STORED)
def paged_fill_cache(
    cache: Shard,
    input: Shard,
    page_table: Shard,
    batch_idx_tensor: Shard | None,
    result: Result,
    op: Op,
) -> Shard:
    prompts, heads, length, width = input.shape
    _require_fit(cache, heads, width)
    named = torch.zeros(1) if batch_idx_tensor is None else batch_idx_tensor.flatten()
    users = checked_indices(named, len(page_table), "rows of the page table")
    if len(users) != prompts:
        raise Error(f"it has {len(users)} batch indices for {prompts} prompts")
    if length > capacity(op):
        raise Error(f"a prompt of {length} is longer than the {capacity(op)} positions of a user")
    writes: list[tuple[int, Shard]] = []
    for user, prompt in zip(users, input, strict=True):
        pieces = prompt.split(cache.shape[2], 1)
        pages = checked_pages(page_table[user, : len(pieces)], cache, SKIPPED)
        writes += (pair for pair in zip(pages.tolist(), pieces, strict=True) if pair[0] != SKIPPED)
    draft = _Draft(cache, (page for page, _ in writes), result)
    for page, piece in writes:
        _fill(draft[page], piece)
    return draft.finished()


@op("paged_update_cache", operands=Operands.STORED)
def paged_update_cache(
    cache: Shard,
    input: Shard,
    update_index: Shard,
    page_table: Shard | None,
    share_cache: bool,
    result: Result,
    op: Op,
) -> Shard:
    """`input` is [1, users, heads, width], and may have more heads than the cache, as padding."""
    if share_cache and page_table is not None:
        raise Error("a paged cache cannot also be shared")
    (_, heads, size, _), (_, count, padded_heads, width) = cache.shape, input.shape
    _require_fit(cache, min(heads, padded_heads), width)
    tokens = input if heads == padded_heads else input[:, :, :heads]
    positions = checked_positions(update_index, count, op)
    users = [user for user, position in enumerate(positions) if position != SKIPPED]
    pages = [0] * len(users) if share_cache else users
    if page_table is not None:
        entries = page_table.int()[users, [positions[user] // size for user in users]]
        pages = checked_pages(entries, cache).tolist()
    draft = _Draft(cache, pages, result)
    for user, page in zip(users, pages, strict=True):
        draft[page].select(1, positions[user] % size).copy_(tokens[0, user])
    return draft.finished()
