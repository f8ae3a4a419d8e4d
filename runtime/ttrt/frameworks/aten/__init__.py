"""PyTorch's core operators in JAX. torch's own decompositions reduce the others to these."""

from ttrt.frameworks.aten import indexing, movement, networks, pointwise, reductions
from ttrt.frameworks.aten.table import LOWERINGS, jax_dtype

__all__ = ["LOWERINGS", "indexing", "jax_dtype", "movement", "networks", "pointwise", "reductions"]
