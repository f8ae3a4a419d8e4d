"""The rules for convolutions and pools."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ttrt.errors import Error, UnsupportedError
from ttrt.formats.mlir.attributes import word
from ttrt.formats.mlir.syntax import Attribute
from ttrt.formats.ttir.movement import by_axis, unfolded
from ttrt.formats.ttir.rules import lowers, same_as
from ttrt.formats.ttir.site import Site, other_axes, sizes
from ttrt.ir.types import DType, TensorRef
from ttrt.ir.windows import Window

same_as("global_avg_pool2d")
same_as("upsample2d", "upsample")

_Sizes = int | list[int]
_Sides = Sequence[Sequence[int]]


def _each(value: _Sizes, count: int) -> list[int]:
    return [value] * count if isinstance(value, int) else value


def _sides(padding: _Sizes, count: int) -> _Sides:
    """One size for each axis, or else all that go before and then all that go after."""
    flat = _each(padding, count)
    return list(zip(flat[:count], flat[count:] or flat, strict=True))


def _image(site: Site, input: TensorRef, flattened: Attribute | None) -> TensorRef:
    """A pass may have flattened the first three axes of a channels-last input."""
    if flattened is None:
        return input
    names = ("batch_size", "input_height", "input_width")
    return site.reshape(input, [*(flattened.entries[name] for name in names), input.shape[-1]])


def _as_declared(site: Site, image: TensorRef, flattened: Attribute | None) -> TensorRef:
    return image if flattened is None else site.reshape(image, site.shape)


def _geometry(image: TensorRef) -> dict[str, Any]:
    batch, *extents, _ = image.shape
    names = ("input_depth", "input_height", "input_width")[-len(extents) :]
    return {"batch_size": batch, **dict(zip(names, extents, strict=True))}


def _dilated(site: Site, input: TensorRef, first: int, dilation: Sequence[int]) -> TensorRef:
    """Put zeros between the elements of each axis from `first` on."""
    for at, gap in enumerate(dilation, first):
        if gap != 1:
            before, size, after = input.shape[:at], input.shape[at], input.shape[at + 1 :]
            spread = site.pad(
                site.reshape(input, [*before, size, 1, *after]), {at + 1: (0, gap - 1)}, 0
            )
            input = site.pad(
                site.reshape(spread, [*before, size * gap, *after]), {at: (0, 1 - gap)}, 0
            )
    return input


def _convolve(
    site: Site,
    image: TensorRef,
    weight: TensorRef,
    bias: TensorRef | None,
    stride: list[int],
    sides: _Sides,
    dilation: list[int],
    groups: int,
    padding_mode: str = "zeros",
) -> TensorRef:
    """`image` has its channels last. `weight` is [out, in, ...], with one to three more axes."""
    if not image.dtype.is_float:
        raise UnsupportedError("only floats are supported")
    if len(stride) == 1:
        image = site.reshape(image, [image.shape[0], 1, *image.shape[1:]])
        weight = site.reshape(weight, [*weight.shape[:2], 1, weight.shape[2]])
        rest = [1, *stride], [(0, 0), *sides], [1, *dilation], groups
        row = _convolve(site, image, weight, bias, *rest)
        return site.reshape(row, [row.shape[0], *row.shape[2:]])
    if any(before != after or before < 0 for before, after in sides):
        image, sides = site.pad(image, dict(enumerate(sides, 1)), 0), [(0, 0)] * len(sides)
    if len(stride) == 3:
        weight, dilation = _dilated(site, weight, 2, dilation), [1] * 3
    axes = zip(image.shape[1:-1], weight.shape[2:], stride, dilation, sides, strict=True)
    extents = [
        Window(size, kernel, step, gap, *pair).count() for size, kernel, step, gap, pair in axes
    ]
    convolved = site.op(
        f"conv{len(stride)}d",
        *(image, weight, bias),
        **_geometry(image),
        **({"padding_mode": padding_mode} if len(stride) == 3 else {"dilation": dilation}),
        in_channels=image.shape[-1],
        out_channels=weight.shape[0],
        kernel_size=list(weight.shape[2:]),
        stride=stride,
        padding=[before for before, _ in sides],
        groups=groups,
        dtype=site.dtype,
    )
    return site.reshape(convolved, [image.shape[0], *extents, weight.shape[0]])


def _channels_last(rank: int, axes: dict[str, int]) -> list[int]:
    """The order that brings the channels last, from attributes such as `height_dim`."""
    extents = {3: ["length"], 4: ["height", "width"], 5: ["depth", "height", "width"]}[rank]
    usual = {f"{name}_dim": at for at, name in enumerate(["batch", *extents, "channel"])}
    if unknown := axes.keys() - usual.keys():
        raise UnsupportedError(f"ttrt does not know its attribute {min(unknown):.60}")
    return list((usual | axes).values())


@lowers("conv1d", "conv2d", "conv3d")
def _convolution(
    site: Site,
    input: TensorRef,
    weight: TensorRef,
    bias: TensorRef | None = None,
    *,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes = 1,
    groups: int,
    padding_mode: str = "zeros",
    flattened_compat_info: Attribute | None = None,
    **axes: int,
) -> TensorRef:
    order, count = _channels_last(len(input.shape), axes), len(input.shape) - 2
    image = _image(site, site.permute(input, order), flattened_compat_info)
    window = _each(stride, count), _sides(padding, count), _each(dilation, count)
    convolved = _convolve(site, image, weight, bias, *window, groups, padding_mode)
    return _as_declared(site, site.unpermute(convolved, order), flattened_compat_info)


@lowers("conv_transpose2d")
def _transposed_convolution(
    site: Site,
    input: TensorRef,
    weight: TensorRef,
    bias: TensorRef | None = None,
    *,
    stride: _Sizes,
    padding: _Sizes,
    output_padding: _Sizes,
    dilation: _Sizes,
    groups: int,
    flattened_compat_info: Attribute | None = None,
    **axes: int,
) -> TensorRef:
    order, ((top, bottom), (left, right)) = _channels_last(4, axes), _sides(padding, 2)
    image = _image(site, site.permute(input, order), flattened_compat_info)
    convolved = site.op(
        "conv_transpose2d",
        *(image, weight, bias),
        **_geometry(image),
        in_channels=image.shape[-1],
        out_channels=weight.shape[1] * groups,
        kernel_size=list(weight.shape[2:]),
        stride=_each(stride, 2),
        padding=[top, left, bottom, right],
        output_padding=_each(output_padding, 2),
        dilation=_each(dilation, 2),
        groups=groups,
        dtype=site.dtype,
    )
    return site.unpermute(site.reshape(convolved, [site.shape[at] for at in order]), order)


@lowers("convolution")
def _general_convolution(
    site: Site,
    input: TensorRef,
    weight: TensorRef,
    bias: TensorRef | None = None,
    *,
    convolution_layout: Attribute,
    window_strides: list[int],
    padding: list[int],
    input_dilation: list[int],
    weight_dilation: list[int],
    window_reversal: list[int],
    feature_group_count: int,
    batch_group_count: int,
) -> TensorRef:
    """StableHLO's, which older compilers kept."""
    count = len(input.shape) - 2
    if batch_group_count != 1 or not 1 <= count <= 3:
        raise UnsupportedError("it must have one to three spatial axes, and one group of batches")

    def order(*names: str) -> list[int]:
        return [at for name in names for at in _each(convolution_layout.entries[name], 1)]

    image = site.permute(input, order("input_batch", "input_spatial_dimensions", "input_feature"))
    kernel = order("kernel_output_feature", "kernel_input_feature", "kernel_spatial_dimensions")
    flips = {at: slice(None, None, -1) for at, flip in enumerate(window_reversal, 2) if flip}
    convolved = _convolve(
        site,
        _dilated(site, image, 1, input_dilation),
        site.slice(site.permute(weight, kernel), flips),
        bias,
        window_strides,
        list(by_axis(padding, count).values()),
        weight_dilation,
        feature_group_count,
    )
    output = order("output_batch", "output_spatial_dimensions", "output_feature")
    return site.unpermute(convolved, output)


@lowers("avg_pool2d", "max_pool2d", "max_pool2d_with_indices")
def _pool(
    site: Site,
    input: TensorRef,
    *_destinations: TensorRef,
    kernel: _Sizes,
    stride: _Sizes,
    padding: _Sizes,
    dilation: _Sizes,
    ceil_mode: bool,
    count_include_pad: bool | None = None,
    divisor_override: int = 0,
    flattened_compat_info: Attribute | None = None,
    **axes: int,
) -> list[TensorRef]:
    if not input.dtype.is_float or (divisor_override and ceil_mode):
        raise UnsupportedError("integers are not supported, nor divisor_override with ceil_mode")
    order, ((top, bottom), (left, right)) = _channels_last(4, axes), _sides(padding, 2)
    image = _image(site, site.permute(input, order), flattened_compat_info)
    fields = {
        **_geometry(image),
        "channels": image.shape[3],
        "kernel_size": _each(kernel, 2),
        "stride": _each(stride, 2),
        "padding": [top, left, bottom, right],
        "dilation": _each(dilation, 2),
        "ceil_mode": ceil_mode,
        "count_include_pad": bool(divisor_override) or count_include_pad,
    }
    shape = [site.shape[at] for at in order]
    # TTNN's results have their first three axes flattened.
    flat = [replace(type, shape=(1, 1, math.prod(shape[:3]), shape[3])) for type in site.types]
    pooled = site.add(site.model.name, [image], flat, fields)
    if divisor_override:
        factor = site.scalar(math.prod(_each(kernel, 2)) / divisor_override, DType.FLOAT32)
        pooled = [site.op("multiply", *pooled, factor)]
    return [site.unpermute(site.reshape(ref, shape), order) for ref in pooled]


@lowers("pooling")
def _general_pool(
    site: Site,
    input: TensorRef,
    *,
    pooling_method: Attribute,
    window_dimensions: list[int],
    window_strides: list[int],
    window_dilations: list[int],
    base_dilations: list[int],
    padding: list[int],
) -> TensorRef:
    """StableHLO's `reduce_window`, which older compilers kept. It is done an axis at a time."""
    method, rank = word(pooling_method), len(input.shape)
    if method not in ("Max", "Sum", "Average"):
        raise Error(f"{method:.40} is not a way to pool")
    if set(base_dilations) - {1}:
        raise UnsupportedError("base_dilations are not supported")
    lowest = -math.inf if input.dtype.is_float else -(2**31) * (input.dtype is DType.INT32)
    values = input if method == "Max" else site.wide(input)
    values = site.pad(values, by_axis(padding, rank), lowest if method == "Max" else 0)
    axes = zip(window_dimensions, window_strides, window_dilations, strict=True)
    for at, (kernel, step, gap) in enumerate(axes):
        if (kernel, step) != (1, 1):
            count, others = (
                Window(values.shape[at], kernel, step, gap, 0, 0).count(),
                other_axes(rank, [at]),
            )
            rows = site.grouped(values, [at], others)
            windows = unfolded(site, rows, site.count(count, step), site.count(kernel, gap))
            pooled = site.op(method.lower().replace("average", "mean"), windows, dim_arg=[1])
            values = site.unpermute(
                site.reshape(pooled, [count, *sizes(values, others)]), [at, *others]
            )
    return values
