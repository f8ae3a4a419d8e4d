"""Refuse text on which MLIR's parser or XLA would end the process."""

import re

import numpy as np

from ttrt.errors import Error
from ttrt.formats.mlir import bounds
from ttrt.formats.mlir.scanner import COMMENT, STRING
from ttrt.ir.types import checked_shape

_NOT_BRACKETS = re.compile(rf"{STRING}|{COMMENT}|->")
_SHAPE = re.compile(r"tensor(?:_v1)?<((?:\d++x)++)")
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"([{<")], _STEPS[list(b")]}>")] = 1, -1
_BRACKETS_PER_LEVEL = 4


def require_within_limits(text: str) -> None:
    bare = _NOT_BRACKETS.sub("", text)
    steps = _STEPS[np.frombuffer(bare.encode(errors="replace"), np.uint8)]
    if np.cumsum(steps[steps != 0]).max(initial=0) > bounds.DEPTH * _BRACKETS_PER_LEVEL:
        raise Error(f"it is nested past the limit of {bounds.DEPTH} levels")
    for shape in set(_SHAPE.findall(bare)):
        checked_shape(int(size[:20]) for size in shape.split("x")[:-1])
