"""Ops that move elements by their positions."""

import math
from dataclasses import replace

from ttrt.card.launch import (
    DECOMPOSE,
    RELAYOUT,
    RESHAPE,
    RESHARD,
    RETYPE,
    UNSHARD,
    Launch,
    launches,
)
from ttrt.card.ops.layout import (
    check_tilize,
    fill_padding,
    require_stays_on_host,
    retile,
    swapped,
    turned,
    untilized,
)
from ttrt.card.storage import fills_tiles, is_sharded, shard, sharding, whole_row_bytes, width
from ttrt.card.terms import (
    BF8,
    BF16,
    DRAM,
    F32,
    HEIGHT,
    I32,
    INTERLEAVED,
    ROW_MAJOR,
    TILED,
    U8,
    U16,
    U32,
)
from ttrt.ir.shapes import axis
from ttrt.ir.types import TILE, TensorType

_TILED_SCATTER_LENGTH = 256


def _require_no_tiled_vector(card: Launch) -> None:
    input = card["input"]
    is_vector = input.layout is TILED and len(input.shape) == 1 and input.volume > 1
    card.require(not is_vector, "a tiled `input` must have at least rank 2", RESHAPE)


@launches("permute")
def permute(card: Launch) -> None:
    order = card.op["permutation"]
    _reorder(card, keeps_rows=not order or axis(order[-1], len(order)) == len(order) - 1)


def _reorder(card: Launch, *, keeps_rows: bool) -> None:
    input = card["input"]
    card.gives_like(input)
    if keeps_rows and input.layout is ROW_MAJOR and input.shape != card.result.shape:
        _run_on_rows(card, 2 * whole_row_bytes(input))


def _run_on_rows(card: Launch, buffer_bytes: int) -> None:
    """Kernels for shards read their rows in place."""
    if not any(is_sharded(ref.type) for ref in card.op.operands + card.op.results):
        card.kernel(buffer_bytes)


@launches("transpose")
def transpose(card: Launch) -> None:
    rank = len(card["input"].shape)
    _require_no_tiled_vector(card)
    _reorder(card, keeps_rows=all(card.op[name] not in (-1, rank - 1) for name in ("dim0", "dim1")))


@launches("concat")
def concat(card: Launch) -> None:
    inputs = [ref.type for ref in card.op.operands]
    first, rank = inputs[0], len(inputs[0].shape)
    dim = axis(card.op["dim"], rank)
    tiled = [type for type in inputs if type.layout is TILED]
    is_padded = any(type.padded_shape[dim - rank] != type.shape[dim] for type in tiled)
    if not is_padded and (dim < rank - 1 or all(width(type) % TILE == 0 for type in inputs)):
        rule = "all inputs are sharded, or none"
        card.require(len(set(map(is_sharded, inputs))) == 1, rule, UNSHARD)
    # One kernel joins the unaligned rows of like tiles. Other padded tiles go by way of rows.
    is_alike = {(type.dtype, type.layout, is_sharded(type)) for type in inputs} == {
        (first.dtype, TILED, False)
    }
    is_direct = is_alike and 0 < dim == rank - 1 and first.dtype in (F32, BF16, I32, U32)
    if len(inputs) > 1 and (is_padded or (tiled and rank == 1)) and not is_direct:
        rule = "tiles that are joined within a tile cannot mix with row-major inputs"
        card.require(len(tiled) == len(inputs), rule, RELAYOUT)
        dtypes = {untilized(card, type).dtype for type in inputs}
        _join_rows(card, inputs, dim)
        retile(card, first)
    else:
        if not tiled and len(inputs) > 1:
            _join_rows(card, inputs, dim)
        dtypes = {type.dtype for type in inputs}
        card.gives_like(first)
    card.require(len(dtypes) == 1, "the inputs must have one dtype", RETYPE)


def _join_rows(card: Launch, inputs: list[TensorType], dim: int) -> None:
    """Rows that would not be aligned in the result are transposed, and joined as columns."""
    alignment = card.chip.dram.page_alignment
    if dim < len(inputs[0].shape) - 1 or not any(whole_row_bytes(t) % alignment for t in inputs):
        _run_on_rows(card, whole_row_bytes(card.result))


@launches("slice_static")
def slice_static(card: Launch) -> None:
    input, op = card["input"], card.op
    rule = "a slice cannot step backward"
    is_forward = min(op["step"], default=1) > 0
    card.require(is_forward or not card.result.volume, rule, "Reverse with a gather.")
    is_dense = all(step == 1 for step in op["step"])
    card.require(is_dense or input.dtype is not BF8, "bfloat8_b has no strided slice", RETYPE)
    starts = zip(op["begins"][-2:], input.shape[-2:], strict=True)
    is_aligned = all(begin % max(size, 1) % TILE == 0 for begin, size in starts)
    is_whole = input.shape == card.result.shape
    if is_whole or (input.layout is TILED and is_dense and is_aligned and len(input.shape) > 1):
        card.gives_like(input)
    elif card.result.volume:
        start = op["begins"][-1] % width(input) * untilized(card, input).dtype.bits // 8
        if start % card.chip.l1.page_alignment:  # An aligned row can be read in parts.
            _run_on_rows(card, 2 * whole_row_bytes(card.result))
        retile(card, input)


@launches("slice_dynamic")
def slice_dynamic(card: Launch) -> None:
    card.meets_host = True  # ttnn reads the bounds.
    card.gives_like(card["input"])


@launches("pad")
def pad(card: Launch) -> None:
    input, padding, result = card["input"], card.op["padding"], card.result
    require_stays_on_host(card, input)
    if input.on_device and any(padding):
        card.expect("input", (F32, BF16, BF8, I32, U32, U16))
        if input.layout is ROW_MAJOR:
            _run_on_rows(card, 2 * whole_row_bytes(result))
    if input.layout is TILED:
        rule = "a tiled tensor cannot be padded at the front"
        card.require(not any(padding[::2]), rule, "Pad it in row-major layout.")
        is_within = len(input.shape) > 1 or input.padded_shape == result.padded_shape
        card.require(is_within, "a tiled vector is padded only within its last tile", RESHAPE)
    card.gives_like(input)


@launches("repeat")
def repeat(card: Launch) -> None:
    input, result = card["input"], card.result
    cuts_tiles = not fills_tiles(input) and input.shape[-2:] != result.shape[-2:]
    if input.layout is TILED and cuts_tiles:
        untilized(card, input)
        check_tilize(card, untilized(card, replace(input, shape=result.shape, memory=DRAM)))
    if (input.layout is ROW_MAJOR or cuts_tiles) and input.volume < result.volume:
        row, longer = whole_row_bytes(input), whole_row_bytes(result)
        # To lengthen rows, one kernel holds as many copies of a row as end at an aligned address.
        alignment = card.chip.l1.page_alignment
        only_lengthens = result.volume // width(result) == input.volume // width(input)
        least = min(longer, math.lcm(row, alignment)) if only_lengthens else longer
        _run_on_rows(card, 2 * least)
    card.gives_like(input)


@launches("repeat_interleave")
def repeat_interleave(card: Launch) -> None:
    """Unless it can copy whole tiles, it joins rows. For the last dimension it transposes first."""
    input, result, dim = card["input"], card.result, card.op["dim"]
    rank = len(input.shape)
    copies_tiles = input.layout is TILED and rank <= 4 and axis(dim, rank) < rank - 2
    if card.op["repeats"] > 1 and not (copies_tiles or is_sharded(input) or is_sharded(result)):
        if axis(dim, rank) == rank - 1:
            input = turned(card, replace(input, shape=(1, *input.shape)), -1, -2)
            result = swapped(replace(result, shape=(1, *result.shape)), -1, -2)
        if input.layout is TILED:
            dtype = BF16 if input.dtype.is_block_float else input.dtype
            for type in (input, result):
                card.temporary(replace(type, dtype=dtype, layout=ROW_MAJOR), "row-major copy")
        card.kernel(whole_row_bytes(input))
    card.gives_like(card["input"])


@launches("embedding")
def embedding(card: Launch) -> None:
    card.expect("input", (U32, BF16), sharding=[INTERLEAVED])
    card.expect("weight", (BF16, BF8), sharding=[INTERLEAVED])
    table, result = untilized(card, card["weight"]), card.result
    if result.layout is TILED and not fills_tiles(result) and not is_sharded(result):
        card.temporary(replace(result, dtype=table.dtype, layout=ROW_MAJOR), "row-major result")
    if is_sharded(result):
        holds = sharding(result) is not HEIGHT or fills_tiles(result) or result.layout is ROW_MAJOR
        holds = holds and card["input"].volume % shard(result)[0] == 0
        card.require(holds, "a sharded result must fill its shards", RESHARD)


@launches("gather")
def gather(card: Launch) -> None:
    input = card["input"]
    card.expect("index", (U32, U16), input.layout)
    _require_no_tiled_vector(card)
    fill_padding(card, replace(input, memory=DRAM))
    types = input, card["index"], replace(card.result, layout=input.layout)
    rows = [whole_row_bytes(turned(card, type, card.op["dim"], -1)) for type in types]
    if input.layout is ROW_MAJOR:
        _run_on_rows(card, sum(rows))
    if input.shape and (card.op["dim"] + 1) % len(input.shape) and not is_sharded(card["index"]):
        card.gives(memory=card["index"].memory)  # Where it is transposed back to.
    card.gives_like(input)


@launches("scatter")
def scatter(card: Launch) -> None:
    input, source = card["input"], card["source"]
    rule = "a scatter can add or multiply, but takes no minimum or maximum"
    card.require(card.op["scatter_reduce_type"] not in ("Min", "Max"), rule, DECOMPOSE)
    card.expect("index", (I32, U32, U16, U8))
    card.expect("input index source result", sharding=[INTERLEAVED])
    for type in (input, card["index"], source):
        if type.layout is TILED:
            card.require(type.dtype is not F32, "float32 operands must be row-major", RELAYOUT)
            most = _TILED_SCATTER_LENGTH
            is_long = type.dtype in (I32, U32) and type.shape[card.op["dim"]] > most
            rule = f"32-bit integers longer than {most} along `dim` must be row-major"
            card.require(not is_long, rule, RELAYOUT)
    rows = [_in_rows_along(card, type, card.op["dim"]) for type in (input, card["index"], source)]
    if rows[0].shape != input.shape:
        with card.briefly():
            card.temporary(rows[0], "transposed result")
    card.require(rows[0].dtype is rows[2].dtype, "`source` must have the dtype of `input`", RETYPE)
    retile(card, input)


def _in_rows_along(card: Launch, type: TensorType, dim: int) -> TensorType:
    if type.layout is ROW_MAJOR:
        return turned(card, type, dim, -1)
    return untilized(card, swapped(type, dim, -1) if type.shape else type)


@launches("embedding_bw")
def embedding_backward(card: Launch) -> None:
    card.expect("input", (U32, BF16), ROW_MAJOR)
    card.expect("in_grad", (BF16, BF8), TILED, [INTERLEAVED])
    rule = f"a row of `input` must be a multiple of {TILE} indices"
    card.require(width(card["input"]) % TILE == 0, rule, RESHAPE)
    rule = "the result must have the dtype of `in_grad`"
    card.require(card.result.dtype is card["in_grad"].dtype, rule, RETYPE)
    card.gives(layout=TILED)
