"""Checked indices, and the embedding lookup."""

import torch

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.tensor.shards import Shard


class IndexRangeError(Error):
    """An index lies outside what it selects from."""

    op: Op | None = None
    """The op that took it, once that is known."""

    def __init__(self, message: str, value: float = 0) -> None:
        super().__init__(message)
        self.value = value


def checked_indices(indices: Shard, size: int, what: str, lowest: int = 0) -> Shard:
    """`indices` as int64, each from `lowest` up to `size`. Floats are truncated."""
    whole = indices.trunc() if indices.is_floating_point() else indices.long()
    if whole.numel():
        low, high = (bound.item() for bound in whole.aminmax())
        if not lowest <= low <= high < size:
            wide = whole.double()
            position = (~((wide >= lowest) & (wide < size))).nonzero()[0].tolist()
            value = indices[tuple(position)].item()
            raise IndexRangeError(
                f"index {value} at position {position} is outside the {size} {what}", value
            )
    return whole.long()


def look_up(indices: Shard, table: Shard) -> Shard:
    if table.dim() < 2 or table.shape[:-2].numel() != 1:
        raise Error(f"an embedding table has shape [rows, width], not {list(table.shape)}")
    rows = table.reshape(table.shape[-2:])
    chosen = checked_indices(indices, len(rows), "rows of the table")
    if rows.dtype in (torch.uint16, torch.uint32):
        return rows[chosen.reshape(-1)].view(*indices.shape, rows.shape[1])
    return rows.index_select(0, chosen.reshape(-1)).view(*indices.shape, rows.shape[1])
