"""Ops between the devices of a mesh."""

import math
from dataclasses import replace

from ttrt.card.launch import RELAYOUT, RESHAPE, RETYPE, Harm, Launch, launches
from ttrt.card.ops.layout import on_the_way, untilized
from ttrt.card.storage import is_sharded, row_bytes, whole_row_bytes
from ttrt.card.terms import BF16, FLOATS, I32, INTERLEAVED, ROW_MAJOR, TILED, U16
from ttrt.ir.shapes import axis
from ttrt.ir.types import TILE, TensorType

_ROWS_IN_FLIGHT = 3


def _peers(card: Launch) -> int:
    axis, mesh = card.op.fields.get("cluster_axis"), card.mesh_shape
    return math.prod(mesh) if axis is None else int(mesh[axis])


def _require_peers(card: Launch) -> None:
    rule = "`cluster_axis` must have more than one device"
    card.require(_peers(card) > 1, rule, "Leave the op out.")


def _require_sum(card: Launch) -> None:
    is_sum = not card.op.fields.get("reduce_type")
    rule = "the runtime sums, whatever `reduce_type` says"
    card.require(is_sum, rule, "Use all_gather, and reduce on each device.", Harm.VALUES)


def _cuts_tiles(part: TensorType, dim: int) -> bool:
    is_within = axis(dim, len(part.shape)) >= len(part.shape) - 2
    return part.layout is TILED and is_within and part.shape[dim] % TILE > 0


def _copies(card: Launch, count: int, role: str) -> None:
    """Room for so many copies of the input."""
    on_the_way(card, role, replace(card["input"], shape=(count, *card["input"].padded_shape)))


def _sends_rows(card: Launch) -> None:
    if card["input"].layout is ROW_MAJOR and not is_sharded(card["input"]):
        card.kernel(_ROWS_IN_FLIGHT * whole_row_bytes(card["input"]))


@launches("all_gather")
def all_gather(card: Launch) -> None:
    """Unless it can join whole tiles, each device sends its part to all, which then join them."""
    input, dim = card["input"], card.op["all_gather_dim"]
    _require_peers(card)
    _sends_rows(card)
    if _cuts_tiles(input, dim):
        _copies(card, _peers(card), "parts received")
        untilized(card, input)


@launches("all_reduce", "all_reduce_async")
def all_reduce(card: Launch) -> None:
    """A reduce_scatter and an all_gather, if a dimension divides. Else all parts go to all."""
    input, peers = card["input"], _peers(card)
    _require_peers(card)
    if input.layout is ROW_MAJOR or len(input.shape) < 2:
        card.expect("input", (*FLOATS, I32))
    _require_sum(card)
    _sends_rows(card)
    *batch, rows, columns = (1, *input.padded_shape)
    if any(size % peers == 0 for size in (*batch, rows // TILE or 1, columns // TILE or 1)):
        _copies(card, 1, "partial sums")
    else:
        _copies(card, 2 * peers - 1, "parts received")


@launches("reduce_scatter")
def reduce_scatter(card: Launch) -> None:
    _require_peers(card)
    card.require(len(card["input"].shape) > 1, "`input` must have at least rank 2", RESHAPE)
    if _cuts_tiles(card.result, card.op["scatter_dim"]):
        untilized(card, card["input"])
    _copies(card, 2, "partial sums")
    _require_sum(card)


@launches("mesh_partition")
def mesh_partition(card: Launch) -> None:
    if card["input"].layout is TILED and _peers(card) > 1:
        shape, dim = card.result.shape, card.op["dim"]
        is_aligned = len(shape) > 1 and (
            dim % len(shape) < len(shape) - 2 or shape[dim] % TILE == 0
        )
        card.require(is_aligned, "tiles can be partitioned only between tiles", RELAYOUT)


@launches("point_to_point")
def point_to_point(card: Launch) -> None:
    input = card["input"]
    card.require(not input.dtype.is_block_float, "`input` cannot be a block float", RETYPE)
    is_aligned = input.layout is TILED or row_bytes(input) % card.chip.l1.page_alignment == 0
    rule = f"a row is a multiple of {card.chip.l1.page_alignment} bytes"
    card.require(is_aligned, rule, RELAYOUT)
    _copies(card, 1, "packets")
    _sends_rows(card)


@launches("all_to_all_dispatch", "all_to_all_combine")
def route_tokens(card: Launch) -> None:
    card.expect("input_tensor", (BF16,), ROW_MAJOR)
    card.expect("expert_indices expert_metadata", (U16,), ROW_MAJOR)
    if card.has("expert_metadata"):
        card.expect("expert_mapping", (U16,), ROW_MAJOR)
    card.expect("result", sharding=[INTERLEAVED])
    card.require(len(card["input_tensor"].shape) == 4, "`input_tensor` must have rank 4", RESHAPE)
