"""Convolutions. ttnn runs one whole in L1, or in slices that it takes from DRAM."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

from ttrt.card.chip import Chip
from ttrt.card.launch import RECONFIGURE, RELAYOUT, RETYPE, Launch, accumulates_in_float32, launches
from ttrt.card.ops.layout import on_the_way
from ttrt.card.ops.reshape import is_view, reshape_into_result, reshaped
from ttrt.card.ops.sliding import (
    SHARDINGS,
    Image,
    L1Plan,
    Split,
    busy_cores,
    largest_divisor,
    most_cores,
    require_room_for_slices,
    run_in_l1,
)
from ttrt.card.storage import in_dram, is_sharded, shard, tiles, width
from ttrt.card.terms import BF16, BLOCK, DRAM, F32, FLOATS, HEIGHT, ROW_MAJOR, TILED, U32, WIDTH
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

_ROW_MAJOR_CHANNELS = 8
_VOLUME_CHANNELS = 16


@dataclass(frozen=True)
class Convolving:
    """All that decides the plan."""

    image: Image
    in_channels: int
    out_channels: int
    layout: Layout
    dtype: DType
    weight_dtype: DType
    result_dtype: DType
    has_bias: bool
    has_wide_sums: bool
    is_depthwise_line: bool
    """One-dimensional, with a group for each channel and no bias. It has a kernel of its own."""
    sharding: MemoryLayout | None
    block_height: int
    """In tiles. 0 stands for a core's whole share."""
    act_buffers: int
    weight_buffers: int

    @property
    def is_matmul(self) -> bool:
        axes = self.image.down, self.image.across
        is_pointwise = all((a.span, a.stride, a.before, a.after) == (1, 1, 0, 0) for a in axes)
        return is_pointwise and self.sharding is not WIDTH


class InnerBlocks(NamedTuple):
    """Each block has one slice of the channels, for a run of taps. Between them, sums leave Dst."""

    channels: int
    taps: int


def inner_blocks(card: Launch) -> InnerBlocks | None:
    """None for a convolution that ttnn hands to the matmul kernel as it is."""
    op = card.op
    if op.name == "conv3d":
        return InnerBlocks(_volume_blocks(card)[2], math.prod(op["kernel_size"]))
    convolution = _convolution(card)
    if convolution.is_matmul and op["groups"] == 1:
        return None
    chosen = _chosen_plan(card, convolution)
    return InnerBlocks(shard(chosen.input)[1], _taps(convolution.image, chosen.layout))


def _chosen_plan(card: Launch, convolution: Convolving) -> L1Plan:
    if is_sharded(card["input"]):
        return plan(convolution, Split.of(card["input"]), card.chip)
    return best_plan(convolution, card.chip)


@lru_cache(maxsize=1024)
def best_plan(convolution: Convolving, chip: Chip) -> L1Plan:
    """Unless the config says, ttnn takes the sharding that needs the least L1."""
    if layout := convolution.sharding or (convolution.is_depthwise_line and HEIGHT):
        return plan(convolution, _split(convolution, layout, chip), chip)
    layouts = HEIGHT, BLOCK, WIDTH
    plans = {each: plan(convolution, _split(convolution, each, chip), chip) for each in layouts}
    if plans[BLOCK].cores < chip.columns:
        del plans[BLOCK]
    return min(plans.values(), key=lambda each: each.kernel_bytes)


def slice_plan(convolution: Convolving, chip: Chip, image: Image) -> L1Plan:
    """A slice is spread over as many cores as will take it, whatever the height of a block."""
    part = replace(convolution, image=image)
    layout = best_plan(part, chip).layout
    in_rows = ROW_MAJOR if image != convolution.image else part.layout
    return plan(part, _split(replace(part, block_height=0, layout=in_rows), layout, chip), chip)


def _channel_unit(convolution: Convolving, layout: MemoryLayout) -> int:
    is_fine = convolution.layout is ROW_MAJOR and layout is not WIDTH and not convolution.is_matmul
    return _ROW_MAJOR_CHANNELS if is_fine else TILE


def _split(convolution: Convolving, layout: MemoryLayout, chip: Chip) -> Split:
    rows, columns = most_cores(layout, chip)
    down = busy_cores(tiles(convolution.image.result_pixels), rows, convolution.block_height or 1)
    groups = ceil_div(convolution.in_channels, _channel_unit(convolution, layout))
    if convolution.is_matmul:
        common = math.gcd(groups, tiles(convolution.out_channels))
        return Split(layout, down, largest_divisor(common, columns))
    return Split(layout, down, busy_cores(groups, columns))


@lru_cache(maxsize=1024)
def plan(convolution: Convolving, split: Split, chip: Chip) -> L1Plan:
    image, made, layout = convolution.image, tiles(convolution.out_channels), split.layout
    across = split.across
    if not convolution.is_matmul:
        across = busy_cores(made, most_cores(layout, chip)[1])
    height, width = ceil_div(tiles(image.result_pixels), split.down), ceil_div(made, across)
    channels = ceil_div(convolution.in_channels, split.across)
    channels = round_up(channels, _channel_unit(convolution, layout))
    rows = round_up(ceil_div(image.pixels, split.down), TILE)
    unpacked = F32 if convolution.dtype is F32 else BF16
    made_on = replace(split, across=across)
    return L1Plan(
        split.tensor(rows, channels, convolution.dtype, convolution.layout),
        split.tensor(image.halo_pixels(height * TILE), channels, unpacked, ROW_MAJOR),
        made_on.tensor(height * TILE, width * TILE, convolution.result_dtype, TILED),
        _buffer_bytes(convolution, layout, channels, height, width),
    )


def _taps(image: Image, layout: MemoryLayout) -> int:
    """How many of the kernel's taps one block has: a row of them, or all."""
    return image.across.kernel * (image.down.kernel if layout is WIDTH else 1)


def _buffer_bytes(
    convolution: Convolving, layout: MemoryLayout, channels: int, height: int, width: int
) -> int:
    """A core makes `height` by `width` tiles, from blocks of windows that it gathers and tiles."""
    image, result_tile = convolution.image, convolution.result_dtype.tile_bytes
    dtype = F32 if convolution.dtype is F32 else BF16
    weight_tile = convolution.weight_dtype.tile_bytes
    block = largest_divisor(height, min(convolution.block_height or height, height))
    if convolution.is_depthwise_line and layout is HEIGHT:
        return block * (width * weight_tile + tiles(channels) * (result_tile + dtype.tile_bytes))
    inner = tiles(channels * _taps(image, layout))
    keeps_all_weights = layout is HEIGHT and block < height
    copies = image.down.kernel if keeps_all_weights else convolution.weight_buffers
    size = (copies * inner + convolution.has_bias) * width * weight_tile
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


@launches("conv1d", "conv2d")
def convolve(card: Launch) -> None:
    for name in filter(card.has, ("weight", "bias")):
        if not _is_prepared(card, name):
            rule = f"an unprepared `{name}` must be row-major"
            card.require(card[name].layout is ROW_MAJOR, rule, RELAYOUT)
    _convolve(card)


def _convolve(card: Launch) -> None:
    op, convolution = card.op, _convolution(card)
    _check_dtypes(card, convolution)
    slicing = op.fields.get("conv2d_slice_config")
    is_whole = slicing["slice_type"] == "L1Full" if slicing else not in_dram(card["input"])
    is_sliced = not is_whole and not convolution.is_matmul
    if is_sliced and "output_padding" not in op.fields:
        card.expect("input", buffer=BufferType.DRAM)
    if card.is_refused:
        return
    card.gives(layout=LAYOUTS[_config(op).get("output_layout") or "Tile"])
    if _is_folded(card, convolution.image):
        _folded(card, convolution)
    elif is_sliced:
        _in_slices(card, convolution, slicing or {})
    else:
        _prepare_weights(card, convolution)
        _in_l1(card, convolution)
    if frees_input(op):  # At the latest.
        card.place_results()
        card.consume("input")


def _check_dtypes(card: Launch, convolution: Convolving) -> None:
    """ttnn looks at the dtypes only on some of its paths."""
    is_plain = card.op["groups"] == 1 and not convolution.is_matmul
    card.expect("weight", (*FLOATS, U32) if is_plain else FLOATS)
    if convolution.is_matmul:
        card.expect("input", FLOATS)
    elif not card.result.dtype.is_float:
        layout = _chosen_plan(card, convolution).layout
        card.expect("result", FLOATS if layout is HEIGHT else None)


@launches("conv_transpose2d")
def convolve_transposed(card: Launch) -> None:
    for name in filter(card.has, ("weight", "bias")):
        rule = f"a `{name}` on the device must have been prepared"
        is_ready = not card[name].on_device or _is_prepared(card, name)
        card.require(is_ready, rule, "Keep it on the host, or prepare it.")
    if not _is_prepared(card, "weight"):
        card.expect("weight", (F32, BF16, U32))
    if card.has("bias") and not _is_prepared(card, "bias"):
        card.expect("bias", layout=ROW_MAJOR)
    slicing = card.op.fields.get("conv2d_slice_config")
    if slicing and slicing["slice_type"] != "L1Full":
        rule = "with a slice config, the config needs weights_dtype"
        card.require(_config(card.op).get("weights_dtype"), rule, RECONFIGURE)
    _convolve(card)


def _is_prepared(card: Launch, name: str) -> bool:
    type, channels = card[name], card.op["out_channels"]
    is_matrix = len(type.shape) == 4 and type.shape[:2] == (1, 1) and type.shape[3] >= channels
    return type.on_device and type.layout is TILED and is_matrix


def _config(op: Op) -> Record:
    return op.fields.get("conv2d_config") or {}


def frees_input(op: Op) -> bool:
    """The compiler leaves it to a convolution to free an input in L1, if its config says so."""
    asks = _config(op).get("deallocate_activation") and "input" in op.fields
    return bool(asks) and not in_dram(op["input"].type)


def _is_folded(card: Launch, image: Image) -> bool:
    """Whether windows that do not overlap are folded into channels, which leaves a matmul."""
    axes, asked = (image.down, image.across), _config(card.op).get("enable_kernel_stride_folding")
    if all(axis.stride == 1 for axis in axes):
        return False
    if asked is not None:
        return bool(asked)
    sizes = ((axis, axis.before + axis.size + axis.after) for axis in axes)
    return all(axis.stride == axis.span and size % axis.stride == 0 for axis, size in sizes)


def _image(op: Op) -> Image:
    sides = padding_sides(op.name, op["padding"])
    if "input_length" in op.fields:
        fields = ([op[name]] for name in ("input_length", "kernel_size", "stride", "dilation"))
        length, kernel, stride, dilation = fields
        (across,) = windows(length, kernel, stride, dilation, sides)
        return Image(op["batch_size"], Window(1, 1, 1, 1, 0, 0), across)
    sizes = op["input_height"], op["input_width"]
    down, across = windows(sizes, op["kernel_size"], op["stride"], op["dilation"], sides)
    if "output_padding" in op.fields:
        down, across = map(_transposed, (down, across), op["output_padding"])
    return Image(op["batch_size"], down, across)


def _transposed(axis: Window, extra: int) -> Window:
    """A transposed convolution is a plain one, over an image with zeros between its pixels."""
    size = (axis.size - 1) * axis.stride + 1
    sides = axis.span - 1 - axis.before, axis.span - 1 - axis.after + extra
    return Window(size, axis.kernel, 1, axis.dilation, *sides)


def _convolution(card: Launch) -> Convolving:
    op, input, config, image = card.op, card["input"], _config(card.op), _image(card.op)
    packs = (op.fields.get("compute_config") or {}).get("packer_l1_acc")
    is_depthwise = op["groups"] == op["in_channels"] == op["out_channels"] > 1
    is_line = image.down.size == image.down.kernel == 1
    return Convolving(
        image,
        op["in_channels"],
        op["out_channels"],
        input.layout,
        input.dtype,
        DTYPES.get(config.get("weights_dtype") or "", card["weight"].dtype),
        card.result.dtype,
        has_bias=card.has("bias"),
        has_wide_sums=bool(packs) and accumulates_in_float32(op),
        is_depthwise_line=is_depthwise and is_line and not card.has("bias"),
        sharding=SHARDINGS.get(config.get("shard_layout") or ""),
        block_height=(config.get("act_block_h_override") or 0) // TILE,
        act_buffers=2 if config.get("enable_act_double_buffer") else 1,
        weight_buffers=2 if config.get("enable_weights_double_buffer") else 1,
    )


def _prepare_weights(card: Launch, convolution: Convolving) -> None:
    """ttnn lays them out as a dense matrix in DRAM, however many groups there are."""
    heights = {"weight": _taps(convolution.image, WIDTH) * convolution.in_channels, "bias": 1}
    for name in filter(card.has, heights):
        if not _is_prepared(card, name) and not convolution.is_depthwise_line:
            shape = heights[name], convolution.out_channels
            type = TensorType(shape, convolution.weight_dtype, TILED, DRAM)
            card.temporary(type, f"prepared {name}")


def _folded(card: Launch, convolution: Convolving) -> None:
    """Each window becomes one row."""
    input, rows = card["input"], convolution.image.result_pixels
    _prepare_weights(card, convolution)
    if in_dram(input):
        dtype = F32 if input.dtype is F32 else BF16
        folded = TensorType((rows, input.volume // rows), dtype, ROW_MAJOR, DRAM)
        card.temporary(folded, "folded input")


def _in_l1(card: Launch, convolution: Convolving) -> None:
    input, config = card["input"], _config(card.op)
    if convolution.is_matmul and not (convolution.sharding or is_sharded(input)):
        if input.layout is ROW_MAJOR and input.on_device:
            on_the_way(card, "tiled copy", replace(input, layout=TILED))
        return  # A matmul of interleaved tensors, which ttnn fits into what L1 there is.
    chosen = _chosen_plan(card, convolution)
    run_in_l1(
        card,
        chosen._replace(halo=None) if convolution.is_matmul else chosen,
        frees_input=frees_input(card.op),
        moves_halo=config.get("reallocate_halo_output") is not False,
    )


def _in_slices(card: Launch, convolution: Convolving, slicing: Record) -> None:
    """The image is unflattened first. So is the result, unless one slice is enough."""
    op, image, result = card.op, convolution.image, card.result
    if "output_padding" not in op.fields:
        card.gives(memory=DRAM)
    planner = partial(slice_plan, convolution, card.chip)
    is_whole = require_room_for_slices(card, image, planner, slicing, unit=TILE)
    sizes = op.fields.get("input_height", 1), op.fields.get("input_width") or op["input_length"]
    if card["input"].on_device:
        reshaped(card, card["input"], (image.batch, *sizes, convolution.in_channels))
    shape = image.batch, *image.result_size, convolution.out_channels
    unflattened = replace(result, shape=shape, memory=DRAM)
    if is_whole or not in_dram(result):
        _prepare_weights(card, convolution)
    elif is_view(unflattened, result):
        card.place_results()
        _prepare_weights(card, convolution)
    else:
        card.temporary(unflattened, "unflattened result")
        _prepare_weights(card, convolution)
        reshape_into_result(card, unflattened)


@launches(
    "prepare_conv2d_weights",
    "prepare_conv_transpose2d_weights",
    "prepare_conv3d_weights",
    "prepare_conv2d_bias",
    "prepare_conv_transpose2d_bias",
)
def prepare(card: Launch) -> None:
    card.expect("weight_tensor bias_tensor", layout=ROW_MAJOR)


def _volume_blocks(card: Launch) -> tuple[int, int, int]:
    """How many patches, output channels and input channels a core takes at once."""
    config = card.op.fields.get("conv3d_config") or {"c_out_block": TILE}
    outputs = config.get("c_out_block") or round_up(card.op["out_channels"], TILE)
    patches = math.prod(config.get(f"{axis}_out_block") or 1 for axis in "twh")
    # By default, the fewest aligned channels whose patch is whole tiles.
    fewest = max(_VOLUME_CHANNELS, TILE // math.gcd(math.prod(card.op["kernel_size"]), TILE))
    return patches, outputs, config.get("c_in_block") or fewest


@launches("conv3d")
def conv3d(card: Launch) -> None:
    input = card["input"]
    card.expect("input", (F32, BF16), ROW_MAJOR)
    for name in filter(card.has, ("weight", "bias")):
        parameter = card[name]
        if len(parameter.shape) == 2:  # ttnn prepares any other.
            card.expect(name, layout=TILED if name == "bias" else None)
            card.require(parameter.on_device, f"`{name}` must be on the device", "Use to_device.")
        rule = f"`{name}` must have the dtype of `input`"
        card.require(parameter.dtype is input.dtype, rule, RETYPE)
    patches, outputs, channels = _volume_blocks(card)
    holds = width(input) % channels == channels % _VOLUME_CHANNELS == 0
    rule = f"c_in_block must divide the channels, and be a multiple of {_VOLUME_CHANNELS}"
    card.require(holds, rule, RECONFIGURE)
    holds = round_up(card.op["out_channels"], TILE) % outputs == outputs % TILE == 0
    card.require(holds, "c_out_block must divide the result's channels in whole tiles", RECONFIGURE)
    card.gives(layout=ROW_MAJOR)
    card.run(_volume_buffer_bytes(card, patches, outputs, channels))


def _volume_buffer_bytes(card: Launch, patches: int, outputs: int, channels: int) -> int:
    """Patches in rows and in tiles, all the weights of a block, and its sums."""
    dtype, inner = card["input"].dtype, tiles(channels * math.prod(card.op["kernel_size"]))
    rows = TILE if patches % TILE == 0 else min(patches, 2 * TILE)
    made = tiles(patches) * tiles(outputs)
    count = inner * (1 + tiles(outputs)) + made + card.has("bias") * tiles(outputs)
    size = count * dtype.tile_bytes + rows * inner * dtype.tile_bytes // TILE
    if channels == width(card["input"]):
        return size + made * dtype.tile_bytes
    partial = F32 if accumulates_in_float32(card.op, default=True) else dtype
    return size + 2 * made * partial.tile_bytes + dtype.tile_bytes  # Cores add up their sums.
