"""The constants of a host function."""

import math

from ttrt.formats.mlir.constants import dense_bytes
from ttrt.formats.mlir.syntax import Dense, ShapedType
from ttrt.ir.types import checked_shape

_MOST_PER_CHARACTER = 4  # A hexadecimal digit holds four booleans.


def dense_pattern(dense: Dense) -> tuple[bytes, int]:
    """Its bytes, and how many times they repeat. One value is not spread until it is used."""
    if isinstance(dense.type, ShapedType) and dense.text and not dense.text.startswith("["):
        count = math.prod(checked_shape(dense.type.shape))
        if count > _MOST_PER_CHARACTER * len(dense.text):
            return dense_bytes(Dense(dense.text, dense.type._replace(shape=()))), count
    return dense_bytes(dense), 1
