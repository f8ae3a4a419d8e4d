"""A four-layer transformer, and the compiler's known errors to plant in its third layer.

Each plant marks the line that the compiler gets wrong with the comment `# miscompiled`.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import ttrt

LAYERS, BATCH, TOKENS, WIDTH, HEADS, VOCABULARY = 4, 8, 8, 32, 2, 64
Array = Any


def _norm(x: Array) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def _heads(x: Array) -> Array:
    return x.reshape(len(x), TOKENS, HEADS, -1).swapaxes(1, 2)


def _attend(query: Array, key: Array, value: Array) -> Array:
    return jax.nn.softmax(query @ key.swapaxes(-1, -2) * query.shape[-1] ** -0.5) @ value


def _layer(weights: dict[str, Array], x: Array, plant: Callable[[Array], Array]) -> Array:
    query, key, value = (_heads(_norm(x) @ weights[name]) for name in ("query", "key", "value"))
    x = x + _attend(query, key, value).swapaxes(1, 2).reshape(x.shape) @ weights["out"]
    hidden = _norm(x) @ weights["up"]
    return x + plant(hidden) @ weights["down"]


def transformer(plant: Callable[[Array], Array], layers: int = LAYERS) -> Callable[..., Array]:
    def forward(weights: dict[str, Any], ids: Array) -> Array:
        x = jax.nn.one_hot(ids, VOCABULARY) @ weights["table"]
        for at in range(layers):
            with jax.named_scope(f"layer_{at}"):
                x = _layer(weights["layers"][at], x, plant if at == layers // 2 else jax.nn.relu)
        return _norm(x) @ weights["table"].T

    return forward


def arguments(layers: int = LAYERS) -> tuple[dict[str, Any], Array]:
    rng = np.random.default_rng(0)

    def matrix(rows: int) -> Array:
        return rng.standard_normal((rows, WIDTH), np.float32) * WIDTH**-0.5

    names = ("query", "key", "value", "out", "up", "down")
    each = [{name: matrix(WIDTH) for name in names} for _ in range(layers)]
    ids = rng.integers(0, VOCABULARY, (BATCH, TOKENS), np.int32)
    return {"table": matrix(VOCABULARY), "layers": each}, ids


def tanh_gelu(x: Array) -> Array:
    return jax.nn.gelu(x, approximate=True)  # miscompiled


def remainder(x: Array) -> Array:
    return lax.rem(x, 0.75)  # miscompiled


def running_maximum(x: Array) -> Array:
    return lax.cummax(x, 2)  # miscompiled


def _integers(x: Array, scale: int) -> Array:
    return (jnp.abs(x) * 50).astype(jnp.int32) * scale + 1


def _last_bits(integers: Array) -> Array:
    return (integers & 3).astype(jnp.float32)


def reversed_integers(x: Array) -> Array:
    integers = _integers(x, 101)
    turned = jnp.flip(integers, 2)  # miscompiled
    return x + _last_bits(turned)


def integer_sum(x: Array) -> Array:
    integers = _integers(x, 100_003)
    total = integers.sum(2, keepdims=True)  # miscompiled
    return x + _last_bits(total)


def integer_cumsum(x: Array) -> Array:
    integers = _integers(x, 100_003)
    totals = jnp.cumsum(integers, 2)  # miscompiled
    return x + _last_bits(totals)


def unsigned_maximum(x: Array) -> Array:
    integers = _integers(x, 1_000_003).astype(jnp.uint32)
    largest = integers.max(2, keepdims=True)  # miscompiled
    return x + _last_bits(largest) + _last_bits(integers.swapaxes(0, 1))


def sum_over_both_axes(x: Array) -> Array:
    return lax.psum(x, ("x", "y")) / 8  # miscompiled


def two_permutes(x: Array) -> Array:
    left, right = ([(at, (at + step) % 4) for at in range(4)] for step in (1, 3))
    one, other = (lax.ppermute(x, "y", route) for route in (left, right))  # miscompiled
    return one - other / 2


def sharded_maximum(x: Array) -> Array:
    spread = lax.with_sharding_constraint(x, NamedSharding(_mesh(), P(None, None, "y")))
    largest = spread.max(2, keepdims=True)  # miscompiled
    return x - largest


def sharded_lookup(x: Array) -> Array:
    table = lax.with_sharding_constraint(x.reshape(-1, WIDTH), NamedSharding(_mesh(), P("y")))
    rows = x.argmax(2) * 2
    return table.astype(jnp.bfloat16)[rows].astype(x.dtype)  # miscompiled


def padded_attention(x: Array) -> Array:
    heads = _heads(x).astype(jnp.bfloat16)
    name = "tenstorrent.scaled_dot_product_attention"
    attention = lax.composite(lambda *operands, **_: _attend(*operands), name)
    attended = attention(heads, heads, heads, is_causal=False)  # miscompiled
    return attended.astype(x.dtype).swapaxes(1, 2).reshape(x.shape)


def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()[:8]).reshape(2, 4), ("x", "y"))


class Plant(NamedTuple):
    function: Callable[[Array], Array]
    sharding: str = ""
    """How the transformer is spread over a 2x4 mesh: "manual", "automatic", or not at all."""
    settings: dict[str, Any] | None = None

    @property
    def line(self) -> str:
        lines, first = inspect.getsourcelines(self.function)
        (marked,) = (at for at, line in enumerate(lines, first) if "# miscompiled" in line)
        return f"planted.py:{marked}"

    def compiled(self, layers: int = LAYERS) -> tuple[ttrt.Model, tuple[Any, ...]]:
        forward, (weights, ids) = transformer(self.function, layers), arguments(layers)
        if self.sharding:
            batch = P(("x", "y")) if self.sharding == "manual" else P()
            weights = jax.device_put(weights, NamedSharding(_mesh(), P()))
            ids = jax.device_put(ids, NamedSharding(_mesh(), batch))
        if self.sharding == "manual":
            specs = {"in_specs": (P(), batch), "out_specs": batch}
            forward = jax.shard_map(forward, mesh=_mesh(), check_vma=False, **specs)
        return ttrt.compile(forward, weights, ids, **self.settings or {}), (weights, ids)


PLANTS = [
    Plant(tanh_gelu),
    Plant(remainder),
    Plant(running_maximum),
    Plant(reversed_integers),
    Plant(integer_sum),
    Plant(integer_cumsum),
    Plant(unsigned_maximum),
    Plant(sum_over_both_axes, "manual"),
    Plant(two_permutes, "manual"),
    Plant(sharded_maximum, "automatic"),
    Plant(sharded_lookup, "automatic"),
    Plant(padded_attention, settings={"system": "p150", "options": {"optimization_level": 1}}),
]
