"""Ops that move elements by their positions."""

from ttrt.ir.card.launch import (
    BF16,
    DECOMPOSE,
    F32,
    I32,
    INTERLEAVED,
    RELAYOUT,
    RETYPE,
    TILED,
    U8,
    U16,
    U32,
    UNSHARD,
    Launch,
)
from ttrt.ir.card.layout import untilized
from ttrt.ir.card.storage import is_sharded
from ttrt.ir.types import TensorType

_TILED_SCATTER_LENGTH = 256


def _keeps_storage(card: Launch, input: TensorType) -> None:
    card.gives(input.dtype, input.layout)


def permute(card: Launch) -> None:
    _keeps_storage(card, card["input"])


def concat(card: Launch) -> None:
    inputs = [ref.type for ref in card.op.operands]
    first = inputs[0]
    card.require(
        all(t.dtype is first.dtype for t in inputs), "the inputs must have one dtype", RETYPE
    )
    card.require(len(set(map(is_sharded, inputs))) == 1, "all inputs are sharded, or none", UNSHARD)
    card.require(
        all(t.layout is first.layout for t in inputs), "the inputs must have one layout", RELAYOUT
    )
    _keeps_storage(card, first)


def slice_static(card: Launch) -> None:
    rule = "a slice cannot step backward"
    card.require(min(card.op["step"], default=1) > 0, rule, "Reverse with a gather.")
    _keeps_storage(card, card["input"])


def slice_dynamic(card: Launch) -> None:
    card.meets_host = True  # ttnn reads the bounds.
    _keeps_storage(card, card["input"])


def pad(card: Launch) -> None:
    input, padding = card["input"], card.op["padding"]
    if input.layout is TILED:
        rule = "a tiled tensor cannot be padded at the front"
        card.require(not any(padding[::2]), rule, "Pad it in row-major layout.")
    _keeps_storage(card, input)


def repeat(card: Launch) -> None:
    _keeps_storage(card, card["input"])


def repeat_interleave(card: Launch) -> None:
    _keeps_storage(card, card["input"])


def embedding(card: Launch) -> None:
    card.expect("input", (U32, BF16), sharding=[INTERLEAVED])
    card.expect("weight", (BF16,), sharding=[INTERLEAVED])
    untilized(card, card["weight"])


def gather(card: Launch) -> None:
    card.expect("index", (U32, U16))
    _keeps_storage(card, card["input"])


def scatter(card: Launch) -> None:
    input, source = card["input"], card["source"]
    rule = "a scatter can add or multiply, but takes no minimum or maximum"
    card.require(card.op["scatter_reduce_type"] not in ("Min", "Max"), rule, DECOMPOSE)
    card.expect("index", (I32, U32, U16, U8))
    card.expect("input index source", sharding=[INTERLEAVED])
    for type in (input, card["index"], source):
        if type.layout is TILED:
            card.require(type.dtype is not F32, "float32 operands must be row-major", RELAYOUT)
            is_long = (
                type.dtype in (I32, U32) and type.shape[card.op["dim"]] > _TILED_SCATTER_LENGTH
            )
            rule = (
                f"32-bit integers longer than {_TILED_SCATTER_LENGTH} along `dim` must be row-major"
            )
            card.require(not is_long, rule, RELAYOUT)
    rows = [untilized(card, type) for type in (input, card["index"], source)]
    card.require(rows[0].dtype is rows[2].dtype, "`source` must have the dtype of `input`", RETYPE)
    card.gives(layout=input.layout)
