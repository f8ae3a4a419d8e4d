"""Conversions of layout, dtype and place. Many other ops make them on the way."""

from dataclasses import replace

from ttrt.card.launch import RELAYOUT, RESHARD, RETYPE, UNSHARD, Harm, Launch, launches
from ttrt.card.storage import (
    batches,
    check_shards,
    fills_tiles,
    has_aligned_rows,
    is_sharded,
    shard,
    sharding,
)
from ttrt.card.terms import BF4, BF8, BF16, BLOCK, ROW_MAJOR, TILED, U8
from ttrt.ir.types import TILE, TensorType


def check_tilize(card: Launch, type: TensorType) -> None:
    if not fills_tiles(type):
        card.require(type.dtype is not U8, "uint8 is tiled only in whole tiles", RETYPE)
    if not is_sharded(type):
        return
    card.require(len(type.shape) > 1, "a sharded vector cannot be tiled", UNSHARD)
    if fills_tiles(type):
        rows, columns = shard(type)
        rule = "row-major shards must be whole tiles to be tiled"
        card.require(rows % TILE == columns % TILE == 0, rule, RESHARD)


def tilized(card: Launch, type: TensorType) -> TensorType:
    """`type` in tiles, which is a temporary if it had none."""
    if type.layout is TILED:
        return type
    check_tilize(card, type)
    copy = replace(type, layout=TILED)
    check_shards(card, copy)
    return card.temporary(copy, "tiled copy").type


def untilized(card: Launch, type: TensorType) -> TensorType:
    """`type` in rows, which is a temporary if it had none."""
    if type.layout is ROW_MAJOR:
        return type
    rule = "bfloat4_b cannot be made row-major, which this op needs"
    card.require(type.dtype is not BF4, rule, RETYPE)
    dtype = BF16 if type.dtype.is_block_float else type.dtype
    return card.temporary(replace(type, dtype=dtype, layout=ROW_MAJOR), "row-major copy").type


def retile(card: Launch, like: TensorType) -> None:
    """An op that worked on a row-major copy of `like` gives its result the layout of that."""
    dtype = BF16 if like.dtype.is_block_float else like.dtype
    if like.layout is TILED and not is_sharded(card.result):
        rows = replace(card.result, dtype=dtype, layout=ROW_MAJOR)
        check_tilize(card, card.temporary(rows, "row-major result").type)
    card.gives(dtype, like.layout)


def swapped(type: TensorType, first: int, second: int) -> TensorType:
    shape = list(type.shape)
    shape[first], shape[second] = shape[second], shape[first]
    return replace(type, shape=tuple(shape))


def turned(card: Launch, type: TensorType, dim: int, onto: int) -> TensorType:
    """The kernel works along the dimension `onto`, so it needs a transposed copy of `type`."""
    if not type.shape or (dim - onto) % len(type.shape) == 0:
        return type
    transposed = swapped(type, dim, onto)
    if is_sharded(transposed):
        check_shards(card, transposed)
    elif type.shape[dim] * type.shape[onto] > 1:
        card.temporary(transposed, "transposed copy")
    return transposed


def on_the_way(card: Launch, role: str, type: TensorType | None = None) -> None:
    """A temporary of an op that ttnn builds from others. By default it is like the result."""
    if not is_sharded(type := type or card.result):
        card.temporary(type, role)


def through(card: Launch, stages: list[TensorType], role: str) -> None:
    """Each stage is made from the one before it, which then goes."""
    previous = None
    for type in stages:
        made = card.temporary(type, role)
        if previous:
            card.release(previous)
        previous = made


def require_stays_on_host(card: Launch, input: TensorType) -> None:
    holds = input.on_device or not card.result.on_device
    card.require(holds, "a host tensor stays on the host", "Move it with to_device.", Harm.RESULT)


def fill_padding(card: Launch, type: TensorType) -> None:
    """Ops that read whole tiles first write a neutral value into the padding."""
    if type.layout is ROW_MAJOR or fills_tiles(type):
        return
    rule = "the padding of uint8 or bfloat4_b tiles cannot be filled, which this op needs"
    card.require(type.dtype not in (U8, BF4), rule, RETYPE)
    rule = "the tile padding of a sharded batch cannot be filled, which this op needs"
    card.require(not is_sharded(type) or batches(type) == 1, rule, UNSHARD)


@launches("to_layout")
def to_layout(card: Launch) -> None:
    input, result = card["input"], card.result
    if input.layout is result.layout:
        card.gives(input.dtype, memory=input.memory)
    elif not input.on_device:
        card.gives(input.dtype)
    elif result.layout is TILED:
        check_tilize(card, input)
    else:
        keeps_dtype = result.dtype is input.dtype or (input.dtype, result.dtype) == (BF8, BF16)
        rule = "untiling keeps the dtype, but for bfloat8_b to bfloat16"
        card.require(keeps_dtype, rule, "Typecast it in an op of its own.")
        is_plain = sharding(input) is not BLOCK or fills_tiles(input) or batches(input) == 1
        card.require(is_plain, "a block-sharded batch is untiled only in whole tiles", UNSHARD)


@launches("typecast")
def typecast(card: Launch) -> None:
    input, result = card["input"], card.result
    if not input.on_device:
        return
    rule = "a block float is made only from a tiled tensor"
    card.require(input.layout is TILED or not result.dtype.is_block_float, rule, RELAYOUT)
    card.require(sharding(input) is sharding(result), "a typecast keeps the sharding", RESHARD)
    if is_sharded(input) and input.layout is ROW_MAJOR:
        rule = "the rows of a row-major shard must be aligned"
        card.require(has_aligned_rows(card, input), rule, RESHARD)
    card.gives(layout=input.layout)


@launches("bitcast_convert")
def bitcast(card: Launch) -> None:
    card.gives(layout=card["input"].layout)


@launches("to_memory_config", "from_device")
def move(card: Launch) -> None:
    card.gives_like(card["input"])


@launches("to_device")
def to_device(card: Launch) -> None:
    input = card["input"]
    card.gives(input.dtype, input.layout, input.memory)


@launches("assign")
def assign(card: Launch) -> None:
    _check_copy(card, card["input"], card.result)


@launches("copy")
def copy(card: Launch) -> None:
    _check_copy(card, card["src"], card["dst"])


def _check_copy(card: Launch, source: TensorType, target: TensorType) -> None:
    card.require(source.layout is target.layout, "a copy keeps the layout", RELAYOUT)
    rule = "only a tiled copy can change the dtype"
    card.require(source.dtype is target.dtype or source.layout is TILED, rule, RETYPE)


@launches("write_tensor")
def write_tensor(card: Launch) -> None:
    source, target = card["host_tensor"], card["device_tensor"]
    card.require(not source.on_device, "`host_tensor` must be on the host", "Use copy.")
    rule = "a write from the host keeps the dtype and the layout"
    card.require((source.dtype, source.layout) == (target.dtype, target.layout), rule, RELAYOUT)
