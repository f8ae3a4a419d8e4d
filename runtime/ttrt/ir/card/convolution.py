"""Convolutions. ttnn runs one whole in L1, or in slices that it takes from DRAM."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from ttrt.ir.card.launch import (
    BF16,
    BLOCK,
    DRAM,
    F32,
    FLOATS,
    HEIGHT,
    INTERLEAVED,
    RELAYOUT,
    ROW_MAJOR,
    TILED,
    WIDTH,
    Harm,
    Launch,
    Target,
    accumulates_in_float32,
)
from ttrt.ir.card.reshape import is_view, reshape_into_result, reshaped
from ttrt.ir.card.sliding import Image, Split, busy_cores, largest_divisor, most_cores
from ttrt.ir.card.storage import in_dram, is_sharded, shard, tiles
from ttrt.ir.fields import DTYPES, LAYOUTS, Record
from ttrt.ir.program import Op
from ttrt.ir.types import (
    TILE,
    BufferType,
    DType,
    Layout,
    MemoryLayout,
    TensorType,
    ceil_div,
    round_up,
)
from ttrt.ir.windows import Window, padding_sides, windows

SHARDINGS = {"HeightSharded": HEIGHT, "WidthSharded": WIDTH, "BlockSharded": BLOCK}
_ROW_MAJOR_CHANNELS = 8


@dataclass(frozen=True)
class _Convolution:
    """All that decides how ttnn lays a convolution out in L1."""

    image: Image
    in_channels: int
    out_channels: int
    layout: Layout
    dtype: DType
    weight_dtype: DType
    result_dtype: DType
    has_bias: bool
    has_wide_sums: bool
    sharding: MemoryLayout | None
    block_height: int
    """In tiles. 0 stands for a core's whole share."""
    act_buffers: int
    weight_buffers: int

    @property
    def is_matmul(self) -> bool:
        axes = self.image.down, self.image.across
        is_pointwise = all(
            (a.kernel, a.stride, a.dilation, a.before, a.after) == (1, 1, 1, 0, 0) for a in axes
        )
        return is_pointwise and self.sharding is not WIDTH


class _Plan(NamedTuple):
    """The tensors and circular buffers of a convolution in L1."""

    input: TensorType
    halo: TensorType
    result: TensorType
    buffer_bytes: int
    cores: int

    @property
    def kernel_bytes(self) -> int:
        return self.buffer_bytes + _shard_bytes(self.halo) + _shard_bytes(self.result)


def _shard_bytes(type: TensorType) -> int:
    return math.prod(shard(type)) * type.dtype.tile_bytes // (TILE * TILE)


def convolve(card: Launch) -> None:
    op, input = card.op, card["input"]
    card.expect("input weight", FLOATS)
    for name in filter(card.has, ("weight", "bias")):
        if not _is_prepared(card, name):
            card.require(
                card[name].layout is ROW_MAJOR,
                f"an unprepared `{name}` must be row-major",
                RELAYOUT,
            )
    slicing = op.fields.get("conv2d_slice_config")
    is_whole = slicing["slice_type"] == "L1Full" if slicing else not in_dram(input)
    convolution = _convolution(card)
    if not is_whole and not convolution.is_matmul:
        card.expect("input", buffer=BufferType.DRAM)
    if card.is_refused:
        return
    card.gives(layout=_result_layout(op))
    if not is_whole and not convolution.is_matmul:
        _in_slices(card, convolution)
    else:
        _in_l1(card, convolution)


def _is_prepared(card: Launch, name: str) -> bool:
    type, channels = card[name], card.op["out_channels"]
    is_matrix = len(type.shape) == 4 and type.shape[:2] == (1, 1) and type.shape[3] >= channels
    return type.on_device and type.layout is TILED and is_matrix


def _config(op: Op) -> Record:
    return op.fields.get("conv2d_config") or {}


def _result_layout(op: Op) -> Layout:
    return LAYOUTS[_config(op).get("output_layout") or "Tile"]


def _image(op: Op) -> Image:
    sides = padding_sides(op.name, op["padding"])
    if "input_length" in op.fields:
        fields = ([op[name]] for name in ("input_length", "kernel_size", "stride", "dilation"))
        return Image(op["batch_size"], Window(1, 1, 1, 1, 0, 0), *windows(*fields, sides))
    sizes = op["input_height"], op["input_width"]
    axes = windows(sizes, op["kernel_size"], op["stride"], op["dilation"], sides)
    if "output_padding" in op.fields:
        axes = list(map(_transposed, axes, op["output_padding"]))
    return Image(op["batch_size"], *axes)


def _transposed(axis: Window, extra: int) -> Window:
    """A transposed convolution is a plain one, over an image with zeros between its pixels."""
    size = (axis.size - 1) * axis.stride + 1
    sides = axis.span - 1 - axis.before, axis.span - 1 - axis.after + extra
    return Window(size, axis.kernel, 1, axis.dilation, *sides)


def _convolution(card: Launch) -> _Convolution:
    op, input, config = card.op, card["input"], _config(card.op)
    weight_dtype = DTYPES.get(config.get("weights_dtype") or "", card["weight"].dtype)
    packs = (op.fields.get("compute_config") or {}).get("packer_l1_acc")
    return _Convolution(
        _image(op),
        op["in_channels"],
        op["out_channels"],
        input.layout,
        input.dtype,
        weight_dtype,
        card.result.dtype,
        has_bias=card.has("bias"),
        has_wide_sums=bool(packs) and accumulates_in_float32(op),
        sharding=SHARDINGS.get(config.get("shard_layout") or ""),
        block_height=(config.get("act_block_h_override") or 0) // TILE,
        act_buffers=2 if config.get("enable_act_double_buffer") else 1,
        weight_buffers=2 if config.get("enable_weights_double_buffer") else 1,
    )


def _in_l1(card: Launch, convolution: _Convolution) -> None:
    input = card["input"]
    if convolution.is_matmul and not is_sharded(input) and not convolution.sharding:
        return  # A matmul of interleaved tensors, which ttnn fits into what L1 there is.
    if is_sharded(input):
        plan = _plan(convolution, Split.of(input), card.target)
    else:
        plan = _best_plan(convolution, card.target)
        sharded = card.temporary(plan.input, "sharded input")
    if not convolution.is_matmul:
        halo = card.temporary(plan.halo, "input with its halo")
        if not is_sharded(input):
            card.release(sharded)
        elif _config(card.op).get("deallocate_activation"):
            card.consume("input")
        if _config(card.op).get("reallocate_halo_output") is not False:
            card.release(halo)
            card.temporary(plan.halo, halo.role)
    if is_sharded(card.result):
        card.place_results()
    else:
        card.temporary(plan.result, "sharded result")
    card.kernel(plan.buffer_bytes)


def _in_slices(card: Launch, convolution: _Convolution) -> None:
    """The image is unflattened first, and the result is flattened afterwards."""
    op, image, result = card.op, convolution.image, card.result
    sizes = op.fields.get("input_height", 1), op.fields.get("input_width") or op["input_length"]
    if card["input"].on_device:
        reshaped(card, card["input"], (image.batch, *sizes, convolution.in_channels))
    shape = image.batch, *image.result_size, convolution.out_channels
    unflattened = replace(result, shape=shape, memory=DRAM)
    if in_dram(result) and not is_view(unflattened, result):
        card.temporary(unflattened, "unflattened result")
        reshape_into_result(card, unflattened)
    card.gives(memory=DRAM)
    slicing = op.fields.get("conv2d_slice_config") or {}
    least = _smallest_slice(
        convolution, slicing.get("slice_type"), slicing.get("num_slices"), card.target
    )
    if least > card.target.l1_bytes:
        found = f"it takes {least:,} bytes of {card.target.l1_bytes:,}"
        remedy = "Use a narrower dtype, more slices, or split the channels or the batch."
        card.breach("a slice of a convolution must fit in L1", found, remedy, Harm.MEMORY)


@lru_cache(maxsize=1024)
def _smallest_slice(
    convolution: _Convolution, along: str | None, count: int | None, target: Target
) -> int:
    """The L1 that a slice takes. Unless told how many, ttnn cuts as many as it needs."""
    image, sizes = convolution.image, []
    for kind, name, unit in (("DramHeight", "down", 1), ("DramWidth", "across", TILE)):
        if along in (None, kind):
            axis = getattr(image, name)
            length = min(
                axis.count(), round_up(ceil_div(axis.count(), count), unit) if count else unit
            )
            part = (
                axis
                if length == axis.count()
                else replace(axis, size=axis.reach(length), before=0, after=0)
            )
            plan = _best_plan(replace(convolution, image=replace(image, **{name: part})), target)
            sizes.append(max(plan.kernel_bytes, _shard_bytes(plan.input) + _shard_bytes(plan.halo)))
    return min(sizes)


@lru_cache(maxsize=1024)
def _best_plan(convolution: _Convolution, target: Target) -> _Plan:
    """Unless the config says, ttnn takes the sharding that needs the least L1."""
    layouts = [convolution.sharding] if convolution.sharding else [HEIGHT, BLOCK, WIDTH]
    plans = {
        each: _plan(convolution, _split(convolution, each, target), target) for each in layouts
    }
    if not convolution.sharding and plans[BLOCK].cores < target.columns:
        del plans[BLOCK]
    return min(plans.values(), key=lambda plan: plan.kernel_bytes)


def _channel_unit(convolution: _Convolution, layout: MemoryLayout) -> int:
    is_fine = convolution.layout is ROW_MAJOR and layout is not WIDTH and not convolution.is_matmul
    return _ROW_MAJOR_CHANNELS if is_fine else TILE


def _split(convolution: _Convolution, layout: MemoryLayout, target: Target) -> Split:
    rows, columns = most_cores(layout, target)
    down = busy_cores(tiles(convolution.image.result_pixels), rows, convolution.block_height or 1)
    groups = ceil_div(convolution.in_channels, _channel_unit(convolution, layout))
    if convolution.is_matmul:
        common = math.gcd(groups, tiles(convolution.out_channels))
        return Split(layout, down, largest_divisor(common, columns))
    return Split(layout, down, busy_cores(groups, columns))


@lru_cache(maxsize=1024)
def _plan(convolution: _Convolution, split: Split, target: Target) -> _Plan:
    image, made = convolution.image, tiles(convolution.out_channels)
    across = (
        split.across
        if convolution.is_matmul
        else busy_cores(made, most_cores(split.layout, target)[1])
    )
    height, width = ceil_div(tiles(image.result_pixels), split.down), ceil_div(made, across)
    channels = round_up(
        ceil_div(convolution.in_channels, split.across), _channel_unit(convolution, split.layout)
    )

    def stored(split: Split, rows: int, columns: int, dtype: DType, layout: Layout) -> TensorType:
        shape = rows * split.down, columns * split.across
        return TensorType(shape, dtype, layout, split.memory(rows, columns))

    rows = round_up(ceil_div(image.pixels, split.down), TILE)
    input = stored(split, rows, channels, convolution.dtype, convolution.layout)
    unpacked = F32 if convolution.dtype is F32 else BF16
    halo = stored(split, image.halo_pixels(height * TILE), channels, unpacked, ROW_MAJOR)
    result = stored(
        replace(split, across=across), height * TILE, width * TILE, convolution.result_dtype, TILED
    )
    buffers = _buffer_bytes(convolution, split.layout, channels, height, width, unpacked)
    return _Plan(input, halo, result, buffers, split.down * max(split.across, across))


def _buffer_bytes(
    convolution: _Convolution,
    layout: MemoryLayout,
    channels: int,
    height: int,
    width: int,
    dtype: DType,
) -> int:
    """A core makes `height` by `width` tiles, from blocks of windows that it gathers and tiles."""
    image, result_tile = convolution.image, convolution.result_dtype.tile_bytes
    block = largest_divisor(height, min(convolution.block_height or height, height))
    inner = tiles(channels * image.across.kernel * (image.down.kernel if layout is WIDTH else 1))
    keeps_all_weights = layout is HEIGHT and block < height
    copies = image.down.kernel if keeps_all_weights else convolution.weight_buffers
    size = (copies * inner + convolution.has_bias) * width * convolution.weight_dtype.tile_bytes
    if convolution.is_matmul:
        return size
    gathered = convolution.act_buffers * block * inner
    size += block * inner * result_tile
    size += gathered * (dtype.tile_bytes if layout is HEIGHT else result_tile)
    if layout is WIDTH:
        size += 2 * inner * dtype.tile_bytes
    elif layout is BLOCK and dtype is not convolution.result_dtype:
        size += gathered * dtype.tile_bytes
    if convolution.has_wide_sums and convolution.result_dtype is not F32:
        size += block * width * F32.tile_bytes
    return size


def prepare(card: Launch) -> None:
    name = "weight_tensor" if card.has("weight_tensor") else "bias_tensor"
    card.expect(name, FLOATS, ROW_MAJOR)


def conv3d(card: Launch) -> None:
    card.expect("input", (F32, BF16), ROW_MAJOR, [INTERLEAVED])
    card.gives(layout=ROW_MAJOR)
