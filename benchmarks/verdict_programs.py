"""Small JAX programs whose outputs are hard to judge: integers, scalars, gradients and shards."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Array = Any
_SHAPES = (64, 32), (32, 64), (64, 16)


def _logits(x: Array, up: Array, down: Array) -> Array:
    return jnp.tanh(x @ up) @ down


def _choice(*args: Array) -> Array:
    return _logits(*args).argmax(-1)


def _ranking(*args: Array) -> Array:
    return jax.lax.top_k(_logits(*args), 4)


def _loss(*args: Array) -> Array:
    return -(jax.nn.log_softmax(_logits(*args)) * jax.nn.one_hot(jnp.arange(64) % 16, 16)).mean()


def _gradients(x: Array, up: Array, down: Array) -> Array:
    """That of a shift of all logits is zero, but for rounding."""

    def loss(up: Array, down: Array, shift: Array) -> Array:
        return -jax.nn.log_softmax(_logits(x, up, down) + shift)[:, 3].mean()

    return jax.grad(loss, (0, 1, 2))(up, down, x[0, 0])


def _routed(x: Array, up: Array, down: Array) -> Array:
    """Each row takes one of two experts."""
    hidden = jax.nn.relu(x @ up)
    return jnp.where(hidden.mean(-1, keepdims=True) > 0.4, hidden @ down, -hidden[:, :16])


def _variance(*args: Array) -> Array:
    values = _logits(*args) + 10
    return (values * values).mean(-1) - values.mean(-1) ** 2


class Program(NamedTuple):
    function: Callable[..., Array]
    specs: tuple[P, ...] = ()
    """How its arguments are spread over a 2x4 mesh, if they are."""

    def arguments(self, dtype: str, seed: int) -> list[Array]:
        rng = np.random.default_rng(seed)
        scales = 1, _SHAPES[1][0] ** -0.5, _SHAPES[2][0] ** -0.5
        drawn = (rng.standard_normal(shape) * x for shape, x in zip(_SHAPES, scales, strict=True))
        arrays = [jnp.asarray(each, dtype) for each in drawn]
        if not self.specs:
            return arrays
        mesh = Mesh(np.array(jax.devices()[:8]).reshape(2, 4), ("x", "y"))
        return list(jax.device_put(arrays, [NamedSharding(mesh, spec) for spec in self.specs]))


PROGRAMS = {
    "argmax": Program(_choice),
    "top-k": Program(_ranking),
    "loss": Program(_loss),
    "gradients": Program(_gradients),
    "routing": Program(_routed),
    "variance": Program(_variance),
    "tensor parallel": Program(_logits, (P("x"), P(None, "y"), P("y"))),
    "data-parallel gradients": Program(_gradients, (P("x"), P(), P())),
}
