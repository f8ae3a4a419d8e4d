"""The rules for convolutions and pools."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ttrt.errors import UnsupportedError
from ttrt.executor.host.ttir.site import Site, lowers
from ttrt.formats.mlir.syntax import Attribute
from ttrt.ir.types import TensorRef


def _pair(value: int | list[int]) -> list[int]:
    return [value, value] if isinstance(value, int) else value


def _image(input: TensorRef, flattened: Attribute | None) -> dict[str, int]:
    """The sizes of a channels-last input, whose first three axes may have been flattened."""
    names = ("batch_size", "input_height", "input_width")
    sizes = input.shape[:3] if flattened is None else [flattened.entries[name] for name in names]
    return dict(zip(names, sizes, strict=True))


def _windowed(site: Site, name: str, *operands: TensorRef | None, **fields: Any) -> list[TensorRef]:
    """A TTNN convolution or pool, whose results always have their first three axes flattened."""
    if not site.types[0].dtype.is_float:
        raise UnsupportedError("only floats are supported")
    flat = (1, 1, math.prod(site.shape[:3]), site.shape[3])
    flattened = replace(site, types=[replace(type, shape=flat) for type in site.types])
    return [site.reshape(ref, site.shape) for ref in flattened.add(name, *operands, **fields)]


def _sides(padding: int | list[int]) -> list[int]:
    """TTIR has them as top, left, bottom, right."""
    sides = _pair(padding)
    top, left, bottom, right = sides * 2 if len(sides) == 2 else sides
    return [top, left, bottom, right]


@lowers("conv2d")
def _conv2d(
    site: Site,
    input: TensorRef,
    weight: TensorRef,
    bias: TensorRef | None = None,
    *,
    stride: int | list[int],
    padding: int | list[int],
    dilation: int | list[int],
    groups: int,
    flattened_compat_info: Attribute | None = None,
    **axes: int,
) -> list[TensorRef]:
    channels_last = {"batch_dim": 0, "height_dim": 1, "width_dim": 2, "channel_dim": 3}
    if channels_last | axes != channels_last:
        raise UnsupportedError("only a convolution with its channels last is supported")
    top, left, bottom, right = _sides(padding)
    return _windowed(
        site,
        "conv2d",
        *(input, weight, bias),
        in_channels=input.shape[3],
        out_channels=weight.shape[0],
        kernel_size=list(weight.shape[2:]),
        stride=_pair(stride),
        padding=[top, bottom, left, right],
        dilation=_pair(dilation),
        groups=groups,
        **_image(input, flattened_compat_info),
    )


def _window(
    input: TensorRef,
    *,
    kernel: int | list[int],
    stride: int | list[int],
    padding: int | list[int],
    dilation: int | list[int],
    ceil_mode: bool,
    flattened_compat_info: Attribute | None = None,
) -> dict[str, Any]:
    """The fields that all pools have."""
    return {
        **_image(input, flattened_compat_info),
        "channels": input.shape[3],
        "kernel_size": _pair(kernel),
        "stride": _pair(stride),
        "padding": _sides(padding),
        "dilation": _pair(dilation),
        "ceil_mode": ceil_mode,
    }


@lowers("max_pool2d")
def _max_pool(site: Site, input: TensorRef, **window: Any) -> list[TensorRef]:
    return _windowed(site, "max_pool2d", input, **_window(input, **window))


@lowers("max_pool2d_with_indices")
def _max_pool_with_indices(
    site: Site, input: TensorRef, *_destinations: TensorRef, **window: Any
) -> Sequence[TensorRef]:
    return _windowed(site, "max_pool2d_with_indices", input, **_window(input, **window))


@lowers("avg_pool2d")
def _average_pool(
    site: Site,
    input: TensorRef,
    *,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    **window: Any,
) -> TensorRef:
    fields = _window(input, **window)
    if fields["dilation"] != [1, 1] or (divisor_override is not None and fields["ceil_mode"]):
        raise UnsupportedError("dilation is not supported, nor divisor_override with ceil_mode")
    counts_all = count_include_pad or divisor_override is not None
    (means,) = _windowed(site, "avg_pool2d", input, count_include_pad=counts_all, **fields)
    if divisor_override is None:
        return means
    factor = math.prod(fields["kernel_size"]) / divisor_override
    return site.op("multiply", means, site.full(factor))
