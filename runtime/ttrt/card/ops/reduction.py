"""Reductions, scans, sorting and sampling."""

from dataclasses import replace

from ttrt.card.launch import RELAYOUT, RESHAPE, Launch, launches
from ttrt.card.ops.layout import fill_padding, on_the_way, swapped, through, turned
from ttrt.card.ops.reshape import is_view
from ttrt.card.storage import check_shards, is_sharded, tiles
from ttrt.card.terms import BF8, BF16, F32, FLOATS, I32, INTERLEAVED, ROW_MAJOR, TILED, U16, U32
from ttrt.ir.shapes import axis, with_size
from ttrt.ir.types import TILE, TensorType, squeezed

_SHORT_INDEX_LIMIT = 2**16 - 1


@launches("sum")
def total(card: Launch) -> None:
    """A sum of narrow floats has a kernel for the dimensions before the last two."""
    _reduce(card, sums=True, skips_transposes=card["input"].dtype in (BF16, BF8))


@launches("mean")
def mean(card: Launch) -> None:
    card.expect("input", (F32, BF16, BF8))
    _reduce(card, sums=True)


@launches("max", "min")
def extreme(card: Launch) -> None:
    _reduce(card, sums=False)


def _reduce(card: Launch, *, sums: bool, skips_transposes: bool = False) -> None:
    """The kernel takes one of the last two dimensions, so ttnn brings each there in turn."""
    input, rank = card["input"], len(card["input"].shape)
    card.expect("input", (F32, BF16, BF8, U32, I32))
    fill_padding(card, input)
    dims = sorted({axis(dim, rank) for dim in card.op.fields.get("dim_arg") or range(rank)})
    card.gives(
        input.dtype,
        TILED if input.layout is TILED or not sums or not input.dtype.is_float else None,
    )
    if input.layout is ROW_MAJOR and is_sharded(card.result):
        check_shards(card, replace(card.result, layout=TILED))
    if input.layout is ROW_MAJOR or is_sharded(card.result) or card.is_refused:
        return
    # Partial sums of bfloat16 are kept in float32.
    is_one_step = len(dims) < 2 or (card.op.name == "mean" and dims[-2] == rank - 2)
    dtype = F32 if sums and input.dtype is BF16 and not is_one_step else input.dtype
    stages: list[TensorType] = []
    type = replace(input, memory=card.result.memory)
    for dim in sorted(dims, key=lambda dim: (skips_transposes and dim >= rank - 2, -dim)):
        is_turned = dim < rank - 2 and not skips_transposes
        if is_turned:
            stages.append(swapped(type, dim, -2))
        type = replace(type, shape=with_size(type.shape, dim, 1), dtype=dtype)
        stages += [swapped(type, dim, -2), type] if is_turned else [type]
    through(card, stages[:-1] if is_view(type, card.result) else stages, "partial result")


@launches("prod")
def prod(card: Launch) -> None:
    is_whole = len(card["input"].shape) < 2 or not card.has("dim_arg")
    card.expect("input", FLOATS if is_whole else (F32, BF16, BF8))
    card.gives(layout=TILED)
    if not card.has("dim_arg"):
        card.expect("input", sharding=[INTERLEAVED])
    elif not is_whole:  # The dimension is moved before three others.
        shape = [1, 1, *card["input"].shape]
        moved = shape.pop(axis(card.op["dim_arg"], len(shape) - 2) + 2), *shape
        if squeezed(moved[:-2]) != squeezed(card["input"].shape[:-2]):
            on_the_way(card, "transposed copy", replace(card["input"], shape=moved, layout=TILED))


@launches("cumsum", "cumprod")
def scan(card: Launch) -> None:
    card.expect("input", layout=TILED, sharding=[INTERLEAVED])
    input, rank = card["input"], len(card["input"].shape)
    dim = axis(card.op["dim"], rank) - rank
    runs_within_tiles = dim >= -2 and card.op.name == "cumsum" and input.dtype is BF16
    if dim > -4 and not runs_within_tiles:  # It runs along the first of four dimensions.
        type = replace(card.result, shape=(1,) * (4 - rank) + card.result.shape)
        turned(card, type, dim, 0)
        with card.briefly():
            turned(card, replace(type, dtype=input.dtype), dim, 0)


@launches("argmax")
def argmax(card: Launch) -> None:
    input, rank = card["input"], len(card["input"].shape)
    dim = axis(card.op["dim"], rank) if card.has("dim") else rank - 1
    card.expect("input result", sharding=[INTERLEAVED])
    if input.layout is TILED:
        card.require(card.has("dim"), "a tiled argmax needs a dimension", RELAYOUT)
    takes_integers = input.layout is ROW_MAJOR and dim == rank - 1
    card.expect("input", (F32, BF16, I32, U32, U16) if takes_integers else (F32, BF16))
    if dim < rank - 2:
        on_the_way(card, "tiled result", replace(card.result, layout=TILED))
    card.gives(U32, ROW_MAJOR)


@launches("sort")
def sort(card: Launch) -> None:
    if card["input"].shape and card["input"].shape[card.op["dim"]] > 1:
        card.expect("input", (F32, BF16, U16))
        _order_along_rows(card, card["input"], whole=True)
    _give_positions(card, card["input"])


@launches("topk")
def topk(card: Launch) -> None:
    card.expect("input_tensor", (F32, BF16, BF8), TILED)
    card.expect("result", sharding=[INTERLEAVED])
    fill_padding(card, card["input_tensor"])
    _order_along_rows(card, card["input_tensor"], whole=False)
    _give_positions(card, card["input_tensor"])


def _order_along_rows(card: Launch, input: TensorType, *, whole: bool) -> None:
    """Rows are padded to at least two tiles, and for a `whole` sort to a power of two."""
    if is_sharded(input) or not input.shape or input.layout is ROW_MAJOR:
        return
    rows = swapped(input, card.op["dim"], -1)
    length = rows.padded_shape[-1]
    padded = max(1 << (length - 1).bit_length() if whole else length, 2 * TILE)
    if rows.shape != input.shape or padded > length:
        shape = with_size(rows.shape, -1, padded if whole else card.op["k"])
        for _ in card.op.results:
            card.temporary(replace(rows, shape=shape), "padded result")
    with card.briefly():
        turned(card, input, card.op["dim"], -1)
        if padded > length:
            card.temporary(replace(rows, shape=with_size(rows.shape, -1, padded)), "padded copy")


def _give_positions(card: Launch, input: TensorType) -> None:
    length = input.shape[card.op["dim"]] if input.shape else 1
    if len(card.op.results) > 1:
        is_wide = input.dtype in (F32, U16) or length >= _SHORT_INDEX_LIMIT
        card.gives(U32 if is_wide else U16, position=1)


@launches("sampling")
def sampling(card: Launch) -> None:
    card.expect("input_values", (BF16,), TILED, [INTERLEAVED])
    card.expect("input_indices", (I32, U32), ROW_MAJOR, [INTERLEAVED])
    card.expect("k", (U32, I32), ROW_MAJOR)
    card.expect("p temp", (BF16,), ROW_MAJOR)
    *batch, users, length = card["input_values"].shape
    rule = f"`input_values` must be [1, 1, users, candidates], with at most {TILE} users"
    card.require(batch == [1, 1] and users <= TILE, rule, RESHAPE)
    rule = "the candidates must fill a number of tiles that is a power of two"
    card.require(length % TILE == 0 and tiles(length).bit_count() == 1, rule, RESHAPE)
