"""The constants of a host function."""

import math

from ttrt.formats.mlir.constants import dense_bytes
from ttrt.formats.mlir.syntax import Dense, ShapedType
from ttrt.ir.types import checked_shape


def dense_pattern(dense: Dense) -> tuple[bytes, int]:
    """Its bytes, and how many times they repeat. One value is not spread until it is used."""
    if isinstance(dense.type, ShapedType) and dense.text and dense.text[0] not in '["':
        one = Dense(dense.text, dense.type._replace(shape=()))
        return dense_bytes(one), math.prod(checked_shape(dense.type.shape))
    return dense_bytes(dense), 1
