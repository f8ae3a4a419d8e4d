"""Products with a block-float weight, which is widened a panel at a time and never held whole."""

import torch

from ttrt.ir.types import TILE, round_up
from ttrt.tensor.block_float import Packed
from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import share_out

_PANEL_BYTES = 3 << 20  # Large enough to make a call worthwhile, and small enough to stay in cache.


def multiply_packed(a: Shard, weight: Packed, bias: Shard | None) -> Shard:
    """`a @ weight + bias` in the dtype of `a`, for a matrix, and a bias for each column.

    bfloat16 holds a block float exactly, and a panel spans whole sums, so each is rounded once.
    """
    depth, width = weight.shape[-2:]
    step = max(_PANEL_BYTES // (depth * a.itemsize) // TILE, 1) * TILE
    # The product is made transposed: the panel is then the factor that needs no rearranging.
    columns, product = a.reshape(-1, depth).T.contiguous(), a.new_empty(width, a.numel() // depth)

    def multiply_panels(starts: range) -> None:
        scratch = a.new_empty(min(step, round_up(width, TILE)) * round_up(depth, TILE))
        for start in starts:
            part = slice(start, min(start + step, width))
            panel = _panel(weight, part, scratch)
            if bias is None:
                torch.mm(panel, columns, out=product[part])
            else:
                torch.addmm(bias[part, None], panel, columns, out=product[part])

    share_out(multiply_panels, range(0, width, step))
    return product.T.contiguous().view(*a.shape[:-1], width)


def _panel(weight: Packed, part: slice, scratch: Shard) -> Shard:
    """Those columns of the weight, transposed, in the storage of `scratch`."""
    depth, count = weight.shape[-2], part.stop - part.start
    if weight.is_transposed:
        target = scratch[: count * round_up(depth, TILE)].view(count, -1)
        return weight.blocks.widen(target, top=part.start)[:, :depth]
    target = scratch[: depth * round_up(count, TILE)].view(depth, -1)
    return weight.blocks.widen(target, left=part.start)[:, :count].T
