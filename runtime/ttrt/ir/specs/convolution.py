"""Convolutions, the ops that prepare their weights, and pools."""

import math
from functools import partial

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.specs.spec import Work, declare
from ttrt.ir.types import Shape
from ttrt.ir.windows import padding_sides, windows

# These describe the convolution to come, so that ttnn can fit the packing to its cores. All that
# they decide is the result's type.
_NEXT_CONVOLUTION = (
    *("batch_size", "input_height", "input_width", "input_dtype", "input_tensor_layout"),
    *("stride", "padding", "dilation", "conv2d_config"),
)


def _windowed_shape(op: Op) -> Shape:
    names = ("input_length", "input_depth", "input_height", "input_width")
    sizes = [op.fields[name] for name in names if name in op.fields]
    fields = (op["kernel_size"], op["stride"], op.fields.get("dilation", 1))
    kernel, stride, dilation = ([v] * len(sizes) if isinstance(v, int) else v for v in fields)
    axes = windows(sizes, kernel, stride, dilation, padding_sides(op.name, op["padding"]))
    if op.name == "conv_transpose2d":
        extras = zip(axes, op["output_padding"], strict=True)
        extents = [
            axis.reach(axis.size) + extra - axis.before - axis.after for axis, extra in extras
        ]
    else:
        extents = [axis.count(op.fields.get("ceil_mode", False)) for axis in axes]
    if min(extents) < 1:
        raise Error(f"its kernel and padding leave nothing of an input of size {sizes}")
    channels = op["channels" if "pool" in op.name else "out_channels"]
    if op.name == "conv3d":
        return op["batch_size"], *extents, channels
    return 1, 1, op["batch_size"] * math.prod(extents), channels


def _fan_in(op: Op) -> int:
    return int(op["weight"].type.volume // (op["out_channels"] or 1))


def _upsampled_shape(op: Op) -> Shape:
    batch, height, width, channels = op["input"].shape
    scale = op["scale_factor"]
    down, across = (scale, scale) if isinstance(scale, int) else scale
    return batch, height * down, width * across, channels


declare(
    *("conv1d", "conv2d", "conv_transpose2d", "conv3d"),
    shape=_windowed_shape,
    weight=("weight", _fan_in),
    takes_host=True,
)

_prepare = partial(declare, work=Work.MOVES, describes_next_op=True, takes_host=True)
_prepare("prepare_conv2d_weights", tuning=(*_NEXT_CONVOLUTION, "has_bias"))
_prepare(
    "prepare_conv_transpose2d_weights", tuning=(*_NEXT_CONVOLUTION, "has_bias", "output_padding")
)
_prepare("prepare_conv3d_weights")
_prepare(
    *("prepare_conv2d_bias", "prepare_conv_transpose2d_bias"),
    tuning=(*_NEXT_CONVOLUTION, "in_channels", "kernel_size", "groups"),
)

declare("avg_pool2d", shape=_windowed_shape, keeps_positive=True)
declare("max_pool2d", work=Work.PICKS, shape=_windowed_shape)
declare("max_pool2d_with_indices", shape=_windowed_shape, discrete=True, exact=True)
declare("global_avg_pool2d", keeps_positive=True)
declare("upsample", shape=_upsampled_shape, keeps_positive=True)
