"""PyTorch's operators in JAX. torch's own decompositions reduce most of them to a core."""

from ttrt.frameworks.aten import (  # noqa: F401  They fill the tables.
    attention,
    backward,
    counting,
    custom,
    indexing,
    linalg,
    movement,
    networks,
    pointwise,
    reductions,
    rewrites,
    special,
    windows,
)
from ttrt.frameworks.aten.table import KEPT_WHOLE, jax_dtype
from ttrt.frameworks.aten.torch_private import Plainer
from ttrt.frameworks.aten.translation import Translation

__all__ = ["KEPT_WHOLE", "Plainer", "Translation", "jax_dtype"]
