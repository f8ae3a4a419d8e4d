"""Ops across devices."""

from itertools import cycle

from ttrt.ir.program import Op
from ttrt.ir.specs.spec import Axes, Work, alike_in_cluster, declare, differs_in_cluster


def _split_axes(op: Op, _: Axes) -> Axes:
    splits = [place["type"] == "Shard" for place in op["mapper_config"]["placements"] or ()]
    # A single placement stands for the whole mesh.
    return frozenset(axis for axis, split in zip(range(2), cycle(splits)) if split)


declare(
    "distribute_tensor", work=Work.MOVES, varies=_split_axes, splits_replicas=True, takes_host=True
)
declare("aggregate_tensor", work=Work.MOVES, varies=alike_in_cluster, takes_host=True)
declare("all_gather", work=Work.MOVES, varies=alike_in_cluster)
declare("all_reduce", "all_reduce_async", varies=alike_in_cluster, keeps_positive=True)
declare("reduce_scatter", varies=differs_in_cluster, keeps_positive=True)
declare("mesh_partition", work=Work.MOVES, varies=differs_in_cluster, splits_replicas=True)
declare(
    "point_to_point",
    work=Work.MOVES,
    writes=("optional_output_tensor",),
    returns_operand=lambda op: op.fields.get("optional_output_tensor") is not None,
    varies=differs_in_cluster,
)
