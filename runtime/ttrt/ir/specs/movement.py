"""Ops that rearrange values, by their attributes or at indices."""

from itertools import zip_longest
from operator import sub

from ttrt.ir.program import Op
from ttrt.ir.shapes import reshaped, with_size
from ttrt.ir.specs.spec import Work, declare
from ttrt.ir.types import TILE, Layout, Shape


def _reshape_is_view(op: Op) -> bool:
    before, after = op["input"].type, op.results[0].type
    old, new = (1, 1, *before.shape)[-2:], (1, 1, *after.shape)[-2:]
    same_rows = old[0] == new[0] or old[0] % TILE == new[0] % TILE == 0
    same_place = (before.memory, before.layout) == (after.memory, after.layout)
    return same_place and old[1] == new[1] and (same_rows or before.layout is Layout.ROW_MAJOR)


def _transpose_shape(op: Op) -> Shape:
    shape, first, second = op["input"].shape, op["dim0"], op["dim1"]
    return with_size(with_size(shape, first, shape[second]), second, shape[first])


def _concat_shape(op: Op) -> Shape:
    length = sum(ref.shape[op["dim"]] for ref in op.operands)
    return with_size(op.operands[0].shape, op["dim"], length)


def _slice_shape(op: Op) -> Shape:
    bounds = zip(op["input"].shape, op["begins"], op["ends"], op["step"], strict=True)
    return tuple(len(range(size)[begin:end:step]) for size, begin, end, step in bounds)


def _pad_shape(op: Op) -> Shape:
    sides = zip(op["input"].shape, op["padding"][::2], op["padding"][1::2], strict=True)
    return tuple(map(sum, sides))


def _repeat_shape(op: Op) -> Shape:
    pairs = zip_longest(reversed(op["input"].shape), reversed(op["repeat_dims"]), fillvalue=1)
    return tuple(size * times for size, times in pairs)[::-1]


def _repeat_interleave_shape(op: Op) -> Shape:
    shape = op["input"].shape
    return with_size(shape, op["dim"], shape[op["dim"]] * op["repeats"])


def table_rows(op: Op) -> int:
    return int(op["weight"].shape[-2])


def _indexed_size(op: Op) -> int:
    return int(op["input"].shape[op["dim"]])


def _window_starts(op: Op) -> int:
    return int(min(map(sub, op["sizes"], op["windows"])) + 1)


declare(
    "reshape",
    work=Work.REORDERS,
    shape=lambda op: reshaped(op["input"].shape, op["shape"]),
    returns_operand=_reshape_is_view,
    takes_host=True,
)
declare(
    "permute",
    work=Work.REORDERS,
    shape=lambda op: tuple(op["input"].shape[dim] for dim in op["permutation"]),
    tuning=("pad_value",),  # It fills the tile padding, which no op can see.
)
declare("transpose", work=Work.REORDERS, shape=_transpose_shape)
declare("concat", work=Work.MOVES, shape=_concat_shape)
declare("pad", work=Work.MOVES, shape=_pad_shape, takes_host=True)
declare("repeat", work=Work.MOVES, shape=_repeat_shape)
declare("repeat_interleave", work=Work.MOVES, shape=_repeat_interleave_shape)
declare("slice_static", work=Work.MOVES, shape=_slice_shape)
declare(
    "slice_dynamic",
    work=Work.MOVES,
    indexes=dict.fromkeys(("begins", "ends"), lambda op: max(op["input"].shape) + 1),
    independent_indexes=False,
)
declare(
    "embedding",
    work=Work.MOVES,
    shape=lambda op: (*op["input"].shape, op["weight"].shape[-1]),
    indexes={"input": table_rows},
)
declare(
    "gather", work=Work.MOVES, shape=lambda op: op["index"].shape, indexes={"index": _indexed_size}
)
declare("scatter", indexes={"index": _indexed_size})
declare("rows_gather", work=Work.MOVES, indexes={"indices": _window_starts})
declare("rows_scatter", indexes={"indices": _window_starts})
