"""Ops that move elements by their positions."""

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
    turned,
    untilized,
)
from ttrt.card.storage import fills_tiles, is_sharded, shard, sharding, width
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


def _keeps_storage(card: Launch, input: TensorType) -> None:
    card.gives(input.dtype, input.layout)


def _require_no_tiled_vector(card: Launch) -> None:
    input = card["input"]
    is_vector = input.layout is TILED and len(input.shape) == 1 and input.volume > 1
    card.require(not is_vector, "a tiled `input` must have at least rank 2", RESHAPE)


@launches("permute")
def permute(card: Launch) -> None:
    _keeps_storage(card, card["input"])


@launches("transpose")
def transpose(card: Launch) -> None:
    if card.op["dim0"] != card.op["dim1"]:
        _require_no_tiled_vector(card)
    permute(card)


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
    is_direct = is_alike and dim == rank - 1 and first.dtype in (F32, BF16, I32, U32)
    if len(inputs) > 1 and (is_padded or (tiled and rank == 1)) and not is_direct:
        rule = "tiles that are joined within a tile cannot mix with row-major inputs"
        card.require(len(tiled) == len(inputs), rule, RELAYOUT)
        dtypes = {untilized(card, type).dtype for type in inputs}
        retile(card, first)
    else:
        dtypes = {type.dtype for type in inputs}
        _keeps_storage(card, first)
    card.require(len(dtypes) == 1, "the inputs must have one dtype", RETYPE)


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
    if input.layout is ROW_MAJOR or is_whole or (is_dense and is_aligned and len(input.shape) > 1):
        _keeps_storage(card, input)
    elif card.result.volume:
        untilized(card, input)
        retile(card, input)


@launches("slice_dynamic")
def slice_dynamic(card: Launch) -> None:
    card.meets_host = True  # ttnn reads the bounds.
    _keeps_storage(card, card["input"])


@launches("pad")
def pad(card: Launch) -> None:
    input, padding, result = card["input"], card.op["padding"], card.result
    require_stays_on_host(card, input)
    if input.on_device and any(padding):
        card.expect("input", (F32, BF16, BF8, I32, U32, U16))
    if input.layout is TILED:
        rule = "a tiled tensor cannot be padded at the front"
        card.require(not any(padding[::2]), rule, "Pad it in row-major layout.")
        is_within = len(input.shape) > 1 or input.padded_shape == result.padded_shape
        card.require(is_within, "a tiled vector is padded only within its last tile", RESHAPE)
    _keeps_storage(card, input)


@launches("repeat")
def repeat(card: Launch) -> None:
    input = card["input"]
    if (
        input.layout is TILED
        and not fills_tiles(input)
        and input.shape[-2:] != card.result.shape[-2:]
    ):
        untilized(card, input)
        check_tilize(card, untilized(card, replace(input, shape=card.result.shape, memory=DRAM)))
    _keeps_storage(card, input)


@launches("repeat_interleave")
def repeat_interleave(card: Launch) -> None:
    _keeps_storage(card, card["input"])


@launches("embedding")
def embedding(card: Launch) -> None:
    card.expect("input", (U32, BF16), sharding=[INTERLEAVED])
    card.expect("weight", (BF16, BF8), sharding=[INTERLEAVED])
    untilized(card, card["weight"])
    if is_sharded(result := card.result):
        holds = sharding(result) is not HEIGHT or fills_tiles(result) or result.layout is ROW_MAJOR
        holds = holds and card["input"].volume % shard(result)[0] == 0
        card.require(holds, "a sharded result must fill its shards", RESHARD)


@launches("gather")
def gather(card: Launch) -> None:
    input = card["input"]
    card.expect("index", (U32, U16), input.layout)
    _require_no_tiled_vector(card)
    fill_padding(card, replace(input, memory=DRAM))
    turned(card, replace(card.result, layout=input.layout), card.op["dim"], -1)
    if input.shape and (card.op["dim"] + 1) % len(input.shape) and not is_sharded(card["index"]):
        card.gives(memory=card["index"].memory)  # Where it is transposed back to.
    _keeps_storage(card, input)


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
    rows = [untilized(card, type) for type in (input, card["index"], source)]
    card.require(rows[0].dtype is rows[2].dtype, "`source` must have the dtype of `input`", RETYPE)
    retile(card, input)
