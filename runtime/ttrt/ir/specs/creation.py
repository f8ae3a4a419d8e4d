"""Ops that make a tensor from attributes alone."""

import math

from ttrt.errors import Error
from ttrt.ir.fields import read_dtype
from ttrt.ir.program import Op
from ttrt.ir.specs.spec import declare
from ttrt.ir.types import Shape


def _stated_shape(op: Op) -> Shape:
    return tuple(op["shape"])


def _arange_shape(op: Op) -> Shape:
    return (max(0, math.ceil((op["end"] - op["start"]) / op["step"])),)


def _check_constant(op: Op) -> None:
    for result in op.results:
        size = result.type.volume * read_dtype(op["input_dtype"]).bits // 8
        if len(op["input"]) != size:
            raise Error(f"it holds {len(op['input']):,} bytes, but its shape takes {size:,}")


declare("full", shape=_stated_shape, constant=lambda op: op["fill_value"])
declare("zeros", "empty", shape=_stated_shape, constant=lambda op: 0)
declare("ones", shape=_stated_shape, constant=lambda op: 1)
declare("rand", shape=lambda op: tuple(op["size"]))
declare("arange", shape=_arange_shape)
declare("constant", check=_check_constant)
