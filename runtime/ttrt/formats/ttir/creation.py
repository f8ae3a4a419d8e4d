"""The rules for ops that make a tensor from attributes alone."""

import numpy as np

from ttrt.errors import Error, UnsupportedError
from ttrt.formats.mlir.constants import dense_bytes, dense_pattern, element_name
from ttrt.formats.mlir.syntax import Dense
from ttrt.formats.ttir.rules import lowers, same_as
from ttrt.formats.ttir.site import Site
from ttrt.formats.ttir.types import FLAG, bits
from ttrt.ir.types import DType, TensorRef

same_as("rand dropout")


@lowers("full")
def _full(site: Site, *, fill_value: float, shape: object = None) -> TensorRef:
    return site.result("full", shape=list(site.shape), fill_value=fill_value)


@lowers("zeros", "empty")
def _zeros(site: Site, *, shape: object = None) -> TensorRef:
    return _full(site, fill_value=0)


@lowers("ones")
def _ones(site: Site, *, shape: object = None) -> TensorRef:
    return _full(site, fill_value=1)


@lowers("get_dimension_size")
def _dimension_size(site: Site, operand: TensorRef, *, dimension: int) -> TensorRef:
    return _full(site, fill_value=operand.shape[dimension])


@lowers("arange")
def _arange(site: Site, *, start: int, end: int, step: int, arange_dimension: int) -> TensorRef:
    shape = [1] * len(site.shape)
    shape[arange_dimension] = length = site.shape[arange_dimension]
    if len(range(start, end, step)) != length:
        raise Error(f"its range does not have {length} values")
    values = site.cast(site.count(length, step, start), site.dtype)
    return site.broadcast(site.reshape(values, shape))


@lowers("constant")
def _constant(site: Site, *, value: Dense) -> TensorRef:
    (data, repeats), type = dense_pattern(value), site.types[0]
    values = _decoded(data, element_name(value.type.element))
    if values.size * repeats != type.volume:
        raise Error("its value does not have the size of its type")
    stored = DType.FLOAT32 if type.dtype.is_float else type.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        held = (values if stored.is_float else _narrowed(values, stored)).astype(stored.value)
    if held.size == 1:
        return _full(site, fill_value=held.item())
    return site.constant(held.tobytes(), stored, type)


def integers(dense: Dense) -> list[list[int]]:
    """The rows of a matrix in an attribute."""
    values = _decoded(dense_bytes(dense), element_name(dense.type.element))
    rows: list[list[int]] = values.reshape(dense.type.shape).tolist()
    return rows


def _decoded(data: bytes, element: str) -> np.ndarray:
    if element == FLAG:
        return np.frombuffer(data, np.uint8).astype(bool)
    if element == "bf16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, f"<{element.lstrip('s')[0]}{bits(element) // 8}")


def _narrowed(values: np.ndarray, dtype: DType) -> np.ndarray:
    """The ends of a 64-bit range stand for "no bound", and become those of the narrower one."""
    if values.itemsize < 8 or values.dtype.kind == "f":
        return values
    wide, narrow = np.iinfo(values.dtype), np.iinfo(dtype.value)
    clipped = values.clip(narrow.min, narrow.max)
    lost = values[(clipped != values) & (values > wide.min + 1) & (values < wide.max)]
    if lost.size:
        raise UnsupportedError(f"ttrt holds 64-bit integers in 32 bits, and {lost[0]} needs more")
    return clipped
