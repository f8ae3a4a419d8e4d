"""TTIR, as a program or as a host function. Each op becomes the TTNN ops that compute the same."""

# They fill in `RULES`.
from ttrt.formats.ttir import (  # noqa: F401
    collectives,
    creation,
    elementwise,
    fused,
    indexing,
    movement,
    reductions,
    windows,
)
