"""The rules for gathers and scatters. Older compilers kept StableHLO's, with their windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ttrt.formats.ttir.rules import lowers, same_as
from ttrt.formats.ttir.site import Site, other_axes, sizes
from ttrt.ir.types import TensorRef

same_as("embedding gather rows_gather rows_scatter")
same_as("embedding_backward", "embedding_bw")


@lowers("scatter")
def _scatter(
    site: Site, input: TensorRef, index: TensorRef, source: TensorRef, **attributes: Any
) -> TensorRef:
    if not index.type.volume:
        return input
    return site.result("scatter", input, index, source, **attributes)


@dataclass
class _Windows:
    """StableHLO's dimension numbers, restated for `rows_gather` and `rows_scatter`."""

    input: TensorRef
    indices: TensorRef
    vector_dim: int
    indexed: list[int]  # The axes of the input at which windows start.
    batching: Sequence[int]  # Those that go with the axes `index_batching` of the indices.
    index_batching: Sequence[int]
    dropped: Sequence[int]  # Those for which a window has no axis.
    window_dims: list[int]  # The axes of the gathered or scattered values that lie in a window.

    def __post_init__(self) -> None:
        self.rest = other_axes(len(self.input.shape), self.batching, self.indexed)
        self.kept = other_axes(len(self.input.shape), self.batching, self.dropped)
        self.listed = other_axes(len(self.indices.shape), [self.vector_dim])
        self.positions = [axis for axis in self.listed if axis not in self.index_batching]

    def starts(self, site: Site) -> TensorRef:
        vector = [self.vector_dim] if self.vector_dim < len(self.indices.shape) else []
        return site.grouped(self.indices, self.index_batching, vector, self.positions)

    def value_groups(self) -> list[list[int]]:
        """The axes of the values: by batch, by position, and within a window."""
        outer = other_axes(len(self.listed) + len(self.kept), self.window_dims)
        of_index = dict(zip(self.listed, outer, strict=True))
        of_input = dict(zip(self.kept, self.window_dims, strict=True))
        return [
            [of_index[axis] for axis in self.index_batching],
            [of_index[axis] for axis in self.positions],
            [of_input[axis] for axis in (*self.indexed, *self.rest) if axis in of_input],
        ]


@lowers("gather of windows")
def _gather_windows(
    site: Site,
    input: TensorRef,
    indices: TensorRef,
    *,
    offset_dims: list[int],
    collapsed_slice_dims: list[int],
    start_index_map: list[int],
    index_vector_dim: int,
    slice_sizes: list[int],
    operand_batching_dims: Sequence[int] = (),
    start_indices_batching_dims: Sequence[int] = (),
    indices_are_sorted: bool = False,
) -> TensorRef:
    if not math.prod(site.shape):
        return site.result("zeros", shape=list(site.shape))
    layout = _Windows(
        *(input, indices, index_vector_dim, start_index_map),
        *(operand_batching_dims, start_indices_batching_dims, collapsed_slice_dims, offset_dims),
    )
    reached = site.slice(input, {axis: slice(slice_sizes[axis]) for axis in layout.rest})
    order = [axis for group in layout.value_groups() for axis in group]
    values = site.op(
        "rows_gather",
        site.grouped(reached, layout.batching, layout.indexed, layout.rest),
        layout.starts(site),
        sizes=sizes(input, layout.indexed),
        windows=[slice_sizes[axis] for axis in layout.indexed],
        out=[site.shape[axis] for axis in order],
    )
    return site.unpermute(values, order)


@lowers("scatter of windows")
def _scatter_windows(
    site: Site,
    input: TensorRef,
    indices: TensorRef,
    updates: TensorRef,
    *,
    update_window_dims: list[int],
    inserted_window_dims: list[int],
    scatter_dims_to_operand_dims: list[int],
    index_vector_dim: int,
    input_batching_dims: Sequence[int] = (),
    scatter_indices_batching_dims: Sequence[int] = (),
    indices_are_sorted: bool = False,
    unique_indices: bool = False,
) -> TensorRef:
    if not updates.type.volume:
        return input
    layout = _Windows(
        *(input, indices, index_vector_dim, scatter_dims_to_operand_dims, input_batching_dims),
        *(scatter_indices_batching_dims, inserted_window_dims, update_window_dims),
    )
    window = dict(zip(layout.kept, sizes(updates, update_window_dims), strict=True))
    # An axis that has no index, and that a window does not fill, gets the index 0.
    short = [axis for axis in layout.rest if window.get(axis, 1) < input.shape[axis]]
    starts = site.pad(layout.starts(site), {1: (0, len(short))}, 0)
    layout.indexed = layout.indexed + short
    layout.rest = [axis for axis in layout.rest if axis not in short]
    values = site.op(
        "rows_scatter",
        site.grouped(input, layout.batching, layout.indexed, layout.rest),
        starts,
        site.grouped(updates, *layout.value_groups()),
        sizes=sizes(input, layout.indexed),
        windows=[window.get(axis, 1) for axis in layout.indexed],
        reduce="invalid",
    )
    order = [*layout.batching, *layout.indexed, *layout.rest]
    return site.unpermute(site.reshape(values, sizes(input, order)), order)
