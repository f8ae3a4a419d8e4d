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


def _attend(query: Array, key: Array, value: Array, *masks: Array) -> Array:
    scores = query @ key.swapaxes(-1, -2) * query.shape[-1] ** -0.5
    return jax.nn.softmax(sum(masks, scores)) @ value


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


def integer_division(x: Array) -> Array:
    integers = _integers(x, 1_000_003)
    thirds = lax.div(integers, 3)  # miscompiled
    return x + _last_bits(thirds)


def integer_convolution(x: Array) -> Array:
    integers, kernel = _integers(x, 1_000_003)[:, None], _integers(x, 1)[:1, None, :3, :3] & 1
    sums = lax.conv(integers, kernel | 1, (1, 1), "SAME")  # miscompiled
    return x + _last_bits(sums[:, 0])


def wrapping_bytes(x: Array) -> Array:
    small = (_integers(x, 1) & 127).astype(jnp.int8)
    squares = small * small  # miscompiled
    return jnp.where(squares > 0, x, -x)


def uneven_pool(x: Array) -> Array:
    window, padding = (1, 1, 3, 3), ((0, 0), (0, 0), (0, 2), (0, 2))
    image = x.astype(jnp.bfloat16)[:, None]
    pooled = lax.reduce_window(image, -np.inf, lax.max, window, (1,) * 4, padding)  # miscompiled
    return pooled[:, 0].astype(x.dtype)


def shifting_pad(x: Array) -> Array:
    return lax.pad(x, 0.0, [(0, 0, 0), (0, 0, 0), (1, -1, 0)])  # miscompiled


def pad_with_an_integer(x: Array) -> Array:
    integers = _integers(x, 1)[..., 1:]
    padded = lax.pad(integers, 2**24 + 1, [(0, 0, 0), (0, 0, 0), (1, 0, 0)])  # miscompiled
    return x + _last_bits(padded)


def pad_of_five_dimensions(x: Array) -> Array:
    split = x.reshape(BATCH, 2, 4, 4, 8)[..., 1:]
    padded = lax.pad(split, 3.0, [(0, 0, 0)] * 4 + [(0, 1, 0)])  # miscompiled
    return padded.reshape(x.shape)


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


def gather_along_both_axes(x: Array) -> Array:
    spread = lax.with_sharding_constraint(x, NamedSharding(_mesh(), P(None, None, ("x", "y"))))
    return lax.with_sharding_constraint(-spread, NamedSharding(_mesh(), P()))  # miscompiled


_attention = lax.composite(
    lambda *operands, **_: _attend(*operands), "tenstorrent.scaled_dot_product_attention"
)


def padded_attention(x: Array) -> Array:
    heads = _heads(x).astype(jnp.bfloat16)
    attended = _attention(heads, heads, heads, is_causal=False)  # miscompiled
    return attended.astype(x.dtype).swapaxes(1, 2).reshape(x.shape)


def masked_query(x: Array) -> Array:
    keys = x.astype(jnp.bfloat16).reshape(2, 1, -1, WIDTH)
    query, mask = keys[:, :, :1], keys[:, :, 1:2] * 3
    attended = _attention(query, keys, keys, mask, is_causal=False)  # miscompiled
    return (keys + attended).astype(x.dtype).reshape(x.shape)


def average_pool(x: Array) -> Array:
    image = x.astype(jnp.bfloat16)[:, None]
    sums = lax.reduce_window(image, 0.0, lax.add, (1, 1, 3, 3), (1,) * 4, "SAME")  # miscompiled
    return (sums / 9)[:, 0].astype(x.dtype)


def argmax_of_one(x: Array) -> Array:
    return x + x[..., None].argmax(3)  # miscompiled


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


_OPTIMIZED = {"system": "p150", "options": {"optimization_level": 1}}
PLANTS = [
    Plant(tanh_gelu),
    Plant(remainder),
    Plant(running_maximum),
    Plant(reversed_integers),
    Plant(integer_sum),
    Plant(integer_cumsum),
    Plant(unsigned_maximum),
    Plant(integer_division),
    Plant(integer_convolution),
    Plant(wrapping_bytes),
    Plant(uneven_pool),
    Plant(shifting_pad),
    Plant(pad_with_an_integer),
    Plant(pad_of_five_dimensions),
    Plant(average_pool),
    Plant(argmax_of_one),
    Plant(sum_over_both_axes, "manual"),
    Plant(two_permutes, "manual"),
    Plant(sharded_maximum, "automatic"),
    Plant(sharded_lookup, "automatic"),
    Plant(gather_along_both_axes, "automatic"),
    Plant(padded_attention, settings=_OPTIMIZED),
    Plant(masked_query, settings=_OPTIMIZED),
]
