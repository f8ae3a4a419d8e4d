"""Ops between the devices of a mesh."""

import math

from ttrt.card.launch import RELAYOUT, RESHAPE, RETYPE, Harm, Launch, launches
from ttrt.card.ops.layout import untilized
from ttrt.card.storage import row_bytes
from ttrt.card.terms import BF16, FLOATS, I32, INTERLEAVED, ROW_MAJOR, TILED, U16
from ttrt.ir.types import TILE, TensorType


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


def _in_rows_if_cut_within_tiles(card: Launch, part: TensorType, dim: int) -> None:
    rank = len(part.shape)
    if part.layout is TILED and dim % rank >= rank - 2 and part.shape[dim] % TILE:
        untilized(card, card["input"])


@launches("all_gather")
def all_gather(card: Launch) -> None:
    _require_peers(card)
    _in_rows_if_cut_within_tiles(card, card["input"], card.op["all_gather_dim"])


@launches("all_reduce", "all_reduce_async")
def all_reduce(card: Launch) -> None:
    _require_peers(card)
    if card["input"].layout is ROW_MAJOR or len(card["input"].shape) < 2:
        card.expect("input", (*FLOATS, I32))
    _require_sum(card)


@launches("reduce_scatter")
def reduce_scatter(card: Launch) -> None:
    _require_peers(card)
    card.require(len(card["input"].shape) > 1, "`input` must have at least rank 2", RESHAPE)
    _in_rows_if_cut_within_tiles(card, card.result, card.op["scatter_dim"])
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
    card.require(
        is_aligned, f"a row is a multiple of {card.chip.l1.page_alignment} bytes", RELAYOUT
    )


@launches("all_to_all_dispatch", "all_to_all_combine")
def route_tokens(card: Launch) -> None:
    card.expect("input_tensor", (BF16,), ROW_MAJOR)
    card.expect("expert_indices expert_metadata", (U16,), ROW_MAJOR)
    if card.has("expert_metadata"):
        card.expect("expert_mapping", (U16,), ROW_MAJOR)
    card.expect("result", sharding=[INTERLEAVED])
    card.require(len(card["input_tensor"].shape) == 4, "`input_tensor` must have rank 4", RESHAPE)
