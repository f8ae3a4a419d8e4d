"""Reductions, scans, sorting and sampling."""

from ttrt.ir.card.launch import (
    BF8,
    BF16,
    F32,
    I32,
    INTERLEAVED,
    RELAYOUT,
    RESHAPE,
    ROW_MAJOR,
    TILED,
    U16,
    U32,
    Launch,
)
from ttrt.ir.card.layout import fill_padding
from ttrt.ir.card.storage import tiles
from ttrt.ir.types import TILE


def reduce(card: Launch) -> None:
    card.expect("input", (F32, BF16, BF8, U32, I32))
    fill_padding(card, card["input"])
    card.gives(card["input"].dtype)


def mean(card: Launch) -> None:
    card.expect("input", (F32, BF16, BF8, U32))
    reduce(card)


def prod(card: Launch) -> None:
    card.expect("input", (F32, BF16, BF8))


def scan(card: Launch) -> None:
    card.expect("input", layout=TILED, sharding=[INTERLEAVED])


def argmax(card: Launch) -> None:
    card.expect("input result", sharding=[INTERLEAVED])
    if card["input"].layout is TILED:
        card.expect("input", (F32, BF16))
        card.require(card.has("dim"), "a tiled argmax needs a dimension", RELAYOUT)
    card.gives(U32, ROW_MAJOR)


def sort(card: Launch) -> None:
    card.expect("input", (F32, BF16, U16))


def topk(card: Launch) -> None:
    card.expect("input_tensor", (F32, BF16, BF8), TILED)


def sampling(card: Launch) -> None:
    card.expect("input_values", (BF16,), TILED, [INTERLEAVED])
    card.expect("input_indices", (I32, U32), ROW_MAJOR, [INTERLEAVED])
    card.expect("k", (U32,), ROW_MAJOR)
    card.expect("p temp", (BF16,), ROW_MAJOR)
    *batch, users, length = card["input_values"].shape
    rule = f"`input_values` must be [1, 1, users, candidates], with at most {TILE} users"
    card.require(batch == [1, 1] and users <= TILE, rule, RESHAPE)
    rule = "the candidates must fill a number of tiles that is a power of two"
    card.require(length % TILE == 0 and tiles(length).bit_count() == 1, rule, RESHAPE)
