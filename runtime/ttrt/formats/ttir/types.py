"""The types of TTIR. Its tensors have no layout or place yet, so they are held on the host."""

import re
from typing import Any, NamedTuple

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.formats.mlir.constants import element_name
from ttrt.formats.mlir.values import DYNAMIC, Attribute, ShapedType
from ttrt.ir.types import DType, Layout, TensorType

FLAG = "i1"
# The compiler stores the types that a device lacks in these too, so that two stages take the same
# inputs. But it would round a float16, and drop the sign of a narrow integer.
_DTYPES = {
    **dict.fromkeys(("f16", "f32", "f64"), DType.FLOAT32),
    **dict.fromkeys(("bf16", FLAG), DType.BFLOAT16),
    **{f"{sign}{bits}": DType.INT32 for sign in ("i", "si") for bits in (8, 16, 32, 64)},
    **{"ui8": DType.UINT8, "ui16": DType.UINT16, "ui32": DType.UINT32, "ui64": DType.UINT32},
    **{"bfp_bf8": DType.BFLOAT8_B, "bfp_bf4": DType.BFLOAT4_B},
}
_QUANTIZED = re.compile(
    r"\w++(?:<(?P<range>-?\d{1,10}:-?\d{1,10})>)?:\w++(?::(?P<axis>\d{1,2}))?,\{?(?P<steps>[^{}]++)\}?"
)


class Quantization(NamedTuple):
    """A stored integer stands for `(integer - zero) * scale`, with a pair of those along `axis`."""

    scales: list[float]
    zeros: list[int]
    axis: int | None
    range: list[int]  # The least and the greatest integer, if the type states them.


def element_of(type: ShapedType) -> str:
    if isinstance(type.element, Attribute) and type.element.name == "!ttcore.tile":
        return type.element.text.rpartition(",")[2].strip()
    return element_name(type.element)


def tensor_type(type: Any) -> TensorType:
    if not isinstance(type, ShapedType) or type.kind != "tensor":
        raise UnsupportedError(f"a value is of type {abridged(str(type), 80)}, and not a tensor")
    if DYNAMIC in type.shape:
        raise UnsupportedError("a tensor has a dynamic shape")
    if (dtype := _DTYPES.get(element_of(type))) is None:
        raise UnsupportedError(f"ttrt has no tensors of {abridged(element_of(type), 40)}")
    return TensorType(type.shape, dtype, Layout.TILE if dtype.is_block_float else Layout.ROW_MAJOR)


def bits(element: str) -> int:
    return int(element.strip("bfpsiu_"))


def quantization(type: ShapedType) -> Quantization | None:
    if not isinstance(type.element, Attribute) or not type.element.name.startswith("!quant."):
        return None
    found = _QUANTIZED.fullmatch("".join(type.element.text.split()))
    if type.element.name != "!quant.uniform" or not found:
        raise Error(f"ttrt cannot read the type {abridged(repr(type.element), 80)}")
    steps = [step.partition(":") for step in found["steps"].split(",")]
    return Quantization(
        [float(scale) for scale, _, _ in steps],
        [int(zero or 0) for _, _, zero in steps],
        int(found["axis"]) if found["axis"] else None,
        [int(end) for end in found["range"].split(":")] if found["range"] else [],
    )
