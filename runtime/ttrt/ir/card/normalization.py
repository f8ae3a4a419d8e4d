"""Softmax and the norms."""

from ttrt.ir.card.launch import (
    BF8,
    BF16,
    BLOCK,
    F32,
    HEIGHT,
    INTERLEAVED,
    RELAYOUT,
    RESHAPE,
    RESHARD,
    RETYPE,
    ROW_MAJOR,
    TILED,
    Launch,
)
from ttrt.ir.card.storage import is_sharded, matrix, place, sharding, tiles, width
from ttrt.ir.types import TILE


def softmax(card: Launch) -> None:
    card.expect("input", (F32, BF16, BF8), TILED)
    card.gives(card["input"].dtype, TILED)


def rms_norm(card: Launch) -> None:
    card.expect("input", layout=TILED)
    layer_norm(card)


def layer_norm(card: Launch) -> None:
    input = card["input"]
    card.expect("input", (F32, BF16, BF8))
    if input.layout is ROW_MAJOR:
        rule = f"a row-major `input` is interleaved, with rows a multiple of {TILE}"
        card.require(width(input) % TILE == 0 and not is_sharded(input), rule, RELAYOUT)
    for name in filter(card.has, ("weight", "bias")):
        _check_row_parameter(card, name)
    _require_one_layout(card)
    if is_sharded(input):
        rule = "`input` cannot be height-sharded"
        card.require(sharding(input) is not HEIGHT or place(input).cores == 1, rule, RESHARD)
        rule = "the result must be sharded the way that `input` is"
        card.require(sharding(card.result) is sharding(input), rule, RESHARD)
    card.gives(input.dtype, input.layout)


def _check_row_parameter(card: Launch, name: str) -> None:
    parameter, length = card[name], tiles(width(card["input"]))
    if parameter.layout is TILED:
        rule = f"a tiled `{name}` is one row, as long as those of `input`"
        card.require(parameter.padded_shape[-2:] == (TILE, length * TILE), rule, RESHAPE)
        return
    card.expect(name, (F32, BF16))
    rule = f"a row-major `{name}` is folded into rows of {TILE}"
    card.require(matrix(parameter) == (length, TILE), rule, "Tile it, or reshape it.")


def _require_one_layout(card: Launch) -> None:
    if card.has("weight") and card.has("bias"):
        holds = card["weight"].layout is card["bias"].layout
        card.require(holds, "`weight` and `bias` must have one layout", RELAYOUT)


def batch_norm(card: Launch) -> None:
    names = "running_mean running_var weight bias"
    card.require(len(card["input"].shape) == 4, "`input` must have rank 4", RESHAPE)
    card.expect(f"input {names}", (F32, BF16), TILED, [INTERLEAVED])
    parameters = [card[name] for name in names.split() if card.has(name)]
    rule = "the statistics, `weight` and `bias` must have one dtype"
    card.require(len({each.dtype for each in parameters}) <= 1, rule, RETYPE)
    rule = "the statistics, `weight` and `bias` must be [1, channels, 1, 1]"
    card.require(all(len(each.shape) == 4 for each in parameters), rule, RESHAPE)
    card.gives(card["input"].dtype, TILED)


def group_norm(card: Launch) -> None:
    input = card["input"]
    card.expect("input", (F32, BF16), sharding=(INTERLEAVED, HEIGHT, BLOCK))
    rule = "`input` must be [batch, 1, height * width, channels]"
    if not card.require(len(input.shape) == 4 and input.shape[1] == 1, rule, RESHAPE):
        return
    for name in filter(card.has, ("weight", "bias")):
        parameter = card[name]
        if parameter.layout is ROW_MAJOR:
            card.expect(name, (F32, BF16))
        wanted = TILE if parameter.layout is ROW_MAJOR else input.padded_shape[3]
        rule = f"`{name}` has rank 4, and is one tiled row or is folded into rows of {TILE}"
        card.require(parameter.padded_shape[3:] == (wanted,), rule, RESHAPE)
    _require_one_layout(card)
