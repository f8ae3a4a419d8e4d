"""Small modules of StableHLO to mutate."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P

from ttrt.stablehlo.extra import defer_plugin


def seeds() -> list[bytes]:
    def collectives(x: jax.Array) -> jax.Array:
        x = lax.psum(x, "d") + lax.ppermute(x, "d", [(0, 1), (1, 0)])
        x = lax.all_to_all(lax.all_gather(x, "d", tiled=True), "d", 1, 0, tiled=True)
        return lax.psum_scatter(x, "d", tiled=True)

    defer_plugin()
    mesh = AbstractMesh((2,), ("d",))
    functions = [
        lambda x: jnp.sort(x @ x.T, 1)[jnp.argmax(x, 1)],
        lambda x: x.at[jnp.array([0, 2])].add(jnp.pad(x, 1)[:2, 2:]),
        lambda x: lax.conv(x[None, None], x[None, None, :2, :2], (1, 2), "SAME"),
        lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), "SAME"),
        lambda x: lax.fori_loop(0, 3, lambda at, y: lax.cond(at > 0, jnp.sin, jnp.exp, y), x),
        lambda x: lax.top_k(lax.dynamic_slice(x, (1, 2), (2, 4)), 2),
        lambda x: jnp.where(x > 0, jnp.log(x) ** x, x % 2).max(1) + jnp.cumsum(x[::-1], 0).prod(1),
        lambda x: lax.dynamic_update_slice(jnp.concatenate([x, x]), x.T[:2], (1, x.argmin())),
        lambda x: lax.bitcast_convert_type(x, np.int32) // (x.astype(np.int32) >> 2),
        lambda x: jax.grad(lambda y: lax.reduce_window(y, -np.inf, lax.max, (2, 2), (1, 2)).sum())(
            x
        ),
        jax.shard_map(collectives, mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False),
    ]
    traced = (jax.jit(each).trace(np.ones((4, 8), np.float32)) for each in functions)
    return [each.lower(lowering_platforms=("tpu",)).as_text().encode() for each in traced]
