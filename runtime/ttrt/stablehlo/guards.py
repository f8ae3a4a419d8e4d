"""Refuse text on which MLIR's parser or printer would end the process, or never finish."""

import re
from typing import Any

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
_ALIAS = re.compile(r"([#!][\w$.-]++)(\s*+=)?|%")
_ALIAS_DEPTH = 4096  # A location has a level or two for each frame of a traceback.
# The parser of a convolution's axes allocates as many as the highest number.
_HIGH_AXIS = re.compile(r"(?:dim_numbers\s*+=|\.conv\s*+<)[\s\[\],\w?]*?(?:\d{3}|0x)")
_LONG_AFFINE = re.compile(r"affine_map\s*+<[^>]{1024}|affine_set\s*+<")  # Parsed by recursion.


def require_within_limits(text: str) -> None:
    bare = _NOT_BRACKETS.sub("", text)
    depths = np.cumsum(_STEPS[np.frombuffer(bare.encode("ascii", "replace"), np.uint8)], dtype="i4")
    if depths.max(initial=0) > bounds.DEPTH * _BRACKETS_PER_LEVEL or _LONG_AFFINE.search(bare):
        raise Error(f"it is nested past the limit of {bounds.DEPTH} levels")
    for shape in set(_SHAPE.findall(bare)):
        checked_shape(int(size[:20]) for size in shape.split("x")[:-1])
    if _HIGH_AXIS.search(bare):
        raise Error("a convolution's dim_numbers name an axis that no tensor has")
    _require_bounded_aliases(bare, depths)


def _require_bounded_aliases(bare: str, brackets: np.ndarray[Any, Any]) -> None:
    """A definition ends at the next one, or else at the first value."""
    depths: dict[str, int] = {}
    sizes: dict[str, int] = {}
    uses, defined = [], None
    for token in _ALIAS.finditer(bare):
        if not (name := token[1]):
            defined = None
        elif token[2] and not brackets[token.start()]:
            defined, depths[name], sizes[name] = name, 0, 1
        else:
            uses.append(name)
            if defined and name in depths and name != defined:
                depth = depths[name] + max(int(brackets[token.start()]), 1)
                depths[defined] = max(depths[defined], depth)
                sizes[defined] += sizes[name]
                if depth > _ALIAS_DEPTH:
                    raise Error(f"its aliases are nested past the limit of {_ALIAS_DEPTH} levels")
    if sum(sizes.get(name, 0) for name in uses) > bounds.EXPANSION * len(bare):
        raise Error(f"its aliases expand past the limit of {bounds.EXPANSION} times its size")
