"""Ops between the devices of a mesh."""

import math

from ttrt.ir.card.launch import RESHAPE, Harm, Launch


def _require_peers(card: Launch) -> None:
    axis, mesh = card.op.fields.get("cluster_axis"), card.target.mesh_shape
    peers = math.prod(mesh) if axis is None else mesh[axis]
    card.require(peers > 1, "`cluster_axis` must have more than one device", "Leave the op out.")


def _require_sum(card: Launch) -> None:
    is_sum = not card.op.fields.get("reduce_type")
    rule = "the runtime sums, whatever `reduce_type` says"
    card.require(is_sum, rule, "Use all_gather, and reduce on each device.", Harm.VALUES)


def all_gather(card: Launch) -> None:
    _require_peers(card)


def all_reduce(card: Launch) -> None:
    _require_peers(card)
    _require_sum(card)


def reduce_scatter(card: Launch) -> None:
    _require_peers(card)
    card.require(len(card["input"].shape) > 1, "`input` must have at least rank 2", RESHAPE)
    _require_sum(card)


def mesh_partition(card: Launch) -> None:
    pass


def point_to_point(card: Launch) -> None:
    pass
