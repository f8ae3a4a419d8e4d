"""The JAX source of every program in the corpus."""

from functools import partial

import jax
import jax.numpy as jnp
import jax_models as m
import numpy as np
from corpus_kit import (
    BF16,
    BLOCK,
    EXACT,
    F32,
    FLOAT,
    HALF,
    I32,
    U32,
    Case,
    integers,
    normal,
    on_cpu,
)
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import PartitionSpec as P

CASES = {}


def case(name, tolerance, build, **more):
    CASES[name] = Case(name, build, tolerance, **more)


def mapped(function, mesh, args, in_specs, out_spec):
    local = jax.shard_map(
        function, mesh=mesh, in_specs=in_specs, out_specs=out_spec, check_vma=False
    )
    return local, args, in_specs, out_spec


# core: layout, typecast, reshape and embedding, with the index arithmetic JAX puts around them.
case(
    "core/embedding",
    EXACT,
    lambda r, _: (
        lambda ids, table: table[ids].astype(F32).reshape(-1, 64),
        [integers(r, 0, 500, 4, 17), normal(r, 500, 64, dtype=BF16)],
    ),
)
case(
    "core/embedding_aligned",
    EXACT,
    lambda r, _: (
        lambda ids, table: table[ids],
        [integers(r, 0, 512, 32, 32, dtype=U32), normal(r, 512, 32, dtype=BF16)],
    ),
)
case(
    "core/embedding_one_dim",
    EXACT,
    lambda r, _: (
        lambda ids, table: table[ids],
        [integers(r, -40, 40, 7), normal(r, 40, 5, dtype=BF16)],
    ),
)
case(
    "core/embedding_with_positions",
    HALF,
    lambda r, _: (
        lambda ids, words, places: words[ids] + places[jnp.arange(19)],
        [integers(r, 0, 99, 2, 19), normal(r, 99, 48, dtype=BF16), normal(r, 32, 48, dtype=BF16)],
    ),
)
case(
    "core/reshape_56x56x64",
    EXACT,
    lambda r, _: (lambda x: x.reshape(1, 1, 3136, 64), [normal(r, 1, 56, 56, 64, dtype=BF16)]),
)
case(
    "core/reshape_28x28x16",
    EXACT,
    lambda r, _: (lambda x: x.reshape(1, 1, 784, 16), [normal(r, 1, 28, 28, 16, dtype=BF16)]),
)
case(
    "core/reshape_ranks",
    EXACT,
    lambda r, _: (
        lambda x: (x.reshape(-1), x.reshape(3, 5, 7, 2, 3), x.reshape(630, 1)),
        [normal(r, 18, 35)],
    ),
)
case(
    "core/typecast_float_to_uint32",
    EXACT,
    lambda r, _: (lambda x: x.astype(U32), [np.abs(normal(r, 32, 32)) * 1000]),
)
case(
    "core/typecast_many",
    EXACT,
    lambda r, _: (
        lambda x, n, k: (
            x.astype(BF16),
            x.astype(I32),
            n.astype(F32),
            n.astype(np.uint16),
            k.astype(BF16),
        ),
        [normal(r, 33, 47) * 300, integers(r, 0, 60000, 5, 70), integers(r, -256, 256, 40)],
    ),
)
case(
    "core/mesh_embedding_1x2",
    EXACT,
    lambda r, _: (
        lambda ids, table: table[ids].astype(F32),
        [integers(r, 0, 90, 6, 13), normal(r, 90, 40, dtype=BF16)],
        [P("y"), P()],
        P("y"),
    ),
    mesh=(1, 2),
)
case(
    "core/mesh_reshape_2x4",
    EXACT,
    lambda r, mesh: mapped(
        lambda x: x.astype(BF16).reshape(15, 14),
        mesh,
        [normal(r, 42, 40)],
        (P("x", "y"),),
        P("x", "y"),
    ),
    mesh=(2, 4),
)

# ops: one family to a program.
case(
    "ops/unary",
    FLOAT,
    lambda r, _: (
        lambda x, p: (
            jnp.abs(x),
            -x,
            jnp.sign(x),
            jnp.floor(x),
            jnp.ceil(x),
            jnp.exp(x),
            jnp.expm1(x),
            jnp.sin(x),
            jnp.cos(x),
            jnp.tanh(x),
            jnp.arctan(x),
            lax.erf(x),
            jnp.cbrt(x),
            jnp.log(p),
            jnp.log1p(p),
            jnp.sqrt(p),
            lax.rsqrt(p),
            1 / p,
        ),
        [normal(r, 9, 35), np.abs(normal(r, 9, 35)) + F32(0.1)],
    ),
)
case(
    "ops/activations",
    FLOAT,
    lambda r, _: (
        lambda x: (
            jax.nn.relu(x),
            jax.nn.sigmoid(x),
            jax.nn.silu(x),
            jax.nn.gelu(x, approximate=False),
            jax.nn.leaky_relu(x),
            jax.nn.relu6(4 * x),
            jax.nn.softplus(x),
            jax.nn.elu(x),
        ),
        [normal(r, 3, 9, 35)],
    ),
)
case(
    "ops/binary_broadcast",
    FLOAT,
    lambda r, _: (
        lambda a, b, p: (
            a + b,
            a - b,
            a * b,
            a / p,
            jnp.maximum(a, b),
            jnp.minimum(a, b),
            p**b,
            jnp.arctan2(a, p),
            jnp.clip(a, -0.5, 0.7),
            jnp.clip(a, -p, p),
            a**3,
        ),
        [normal(r, 2, 7, 33), normal(r, 7, 1), np.abs(normal(r, 33)) + F32(0.5)],
    ),
)
case(
    "ops/compare_and_select",
    EXACT,
    lambda r, _: (
        lambda a, b: (
            a == b,
            a != b,
            a < b,
            a <= b,
            (a > 0) & (b > 0),
            (a > 0) | (b > 0),
            ~(a >= b),
            jnp.where(a > b, a, 7),
        ),
        [integers(r, -3, 4, 11, 37), integers(r, -3, 4, 11, 37)],
    ),
)
case(
    "ops/integers",
    EXACT,
    lambda r, _: (
        lambda a, b: (a + b, a * b, a & b, a | b, a ^ b, ~a, a << (b & 7), a.sum(0), a.max(1)),
        [integers(r, -30000, 30000, 6, 40), integers(r, 1, 5000, 6, 40)],
    ),
)
case(
    "ops/reductions",
    FLOAT,
    lambda r, _: (
        lambda x: (
            x.sum(),
            x.sum(1),
            x.mean((0, 2)),
            x.max(-1, keepdims=True),
            x.min(0),
            x.prod(0),
            x.var(-1),
            x.argmax(-1),
            jnp.cumsum(x, 1),
        ),
        [normal(r, 4, 9, 37)],
    ),
)
case(
    "ops/sort_and_top_k",
    EXACT,
    lambda r, _: (
        lambda x: (jnp.sort(x), jnp.argsort(x), *lax.top_k(x, 5)),
        [np.stack([r.permutation(64) for _ in range(6)]).astype(BF16)],
    ),
)
case(
    "ops/data_movement",
    EXACT,
    lambda r, _: (
        lambda a, b: (
            jnp.concatenate([a, b], 1),
            lax.slice(a, (1, 2, 5), (3, 9, 34), (1, 3, 1)),
            a.transpose(2, 0, 1),
            jnp.tile(b, (2, 1, 1)),
            jnp.pad(a, ((0, 0), (1, 2), (3, 0)), constant_values=1.5),
            jnp.repeat(b, 2, 1),
            jnp.broadcast_to(b[:, :1], (3, 4, 34)),
            jnp.roll(a, 3, 2),
        ),
        [normal(r, 3, 10, 34), normal(r, 3, 5, 34)],
    ),
)
case(
    "ops/dynamic_slice",
    EXACT,
    lambda r, _: (
        lambda x, u, i: (
            lax.dynamic_slice(x, (i, 0), (4, 40)),
            lax.dynamic_update_slice(x, u, (i, 0)),
        ),
        [normal(r, 20, 40, dtype=BF16), normal(r, 3, 40, dtype=BF16), np.array(6, I32)],
    ),
)
case(
    "ops/gather_scatter",
    FLOAT,
    lambda r, _: (
        lambda x, i, rows, u: (jnp.take_along_axis(x, i, 1), x.at[rows].set(u), x.at[rows].add(u)),
        [normal(r, 12, 33), integers(r, 0, 33, 12, 5), np.array([7, 0, 3], I32), normal(r, 3, 33)],
    ),
)
case(
    "ops/constants",
    FLOAT,
    lambda r, _: (
        lambda x: (
            x * np.linspace(0, 1, 35, dtype=F32),
            jnp.tril(x),
            x + jnp.eye(9, 35),
            jax.nn.one_hot(x.argmax(1), 35),
        ),
        [normal(r, 9, 35)],
    ),
)
case(
    "ops/matmul",
    FLOAT,
    lambda r, _: (
        lambda a, b, c, v: (
            a @ b,
            a @ b + v,
            jnp.einsum("bik,bjk->bij", a, c),
            b @ v,
            jax.nn.sigmoid(a @ b),
        ),
        [normal(r, 3, 17, 40), normal(r, 40, 21), normal(r, 3, 9, 40), normal(r, 21)],
    ),
)
case(
    "ops/normalization",
    HALF,
    lambda r, _: (
        lambda x, w: (
            jax.nn.softmax(x),
            jax.nn.softmax(x, 1),
            jax.nn.log_softmax(x),
            m.rms_norm(x, w),
            m.layer_norm({"n.weight": w, "n.bias": w}, "n", x),
        ),
        [normal(r, 2, 9, 64, dtype=BF16), normal(r, 64, dtype=BF16)],
    ),
)
case(
    "ops/convolution",
    HALF,
    lambda r, _: (
        lambda x, k, d: (
            m.conv(x, k),
            m.conv(x, k, 2),
            m.conv(x, k, padding="VALID", rhs_dilation=(2, 2)),
            m.conv(x, d, feature_group_count=6),
        ),
        [
            normal(r, 2, 14, 11, 6, dtype=BF16),
            normal(r, 3, 3, 6, 10, dtype=BF16),
            normal(r, 3, 3, 1, 6, dtype=BF16),
        ],
    ),
)
case(
    "ops/convolution_transposed",
    HALF,
    lambda r, _: (
        lambda x, k: lax.conv_transpose(x, k, (2, 2), "SAME"),
        [normal(r, 1, 7, 9, 8, dtype=BF16), normal(r, 4, 4, 8, 5, dtype=BF16)],
    ),
)
case(
    "ops/pooling",
    HALF,
    lambda r, _: (
        lambda x: (
            m.max_pool(x, 2, 2, "VALID"),
            m.max_pool(x, 3, 2, "SAME"),
            lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"),
        ),
        [normal(r, 2, 12, 10, 16, dtype=BF16)],
    ),
)
case(
    "ops/attention",
    HALF,
    lambda r, _: (
        lambda q, k, v: m.attend(q, k, v, m.causal(32)),
        [normal(r, 2, 4, 32, 32, dtype=BF16) for _ in range(3)],
    ),
)
case(
    "ops/scalars",
    FLOAT,
    lambda r, _: (lambda s, x: (s * s + 1, x * s, x[0], s), [np.array(1.5, F32), normal(r, 5)]),
)

# mesh: collectives, with shards that are not whole tiles.
for rows, columns in (1, 2), (1, 8), (2, 4), (4, 8):
    on = {"mesh": (rows, columns)}
    size = f"{rows}x{columns}"
    case(
        f"mesh/all_gather_{size}",
        EXACT,
        lambda r, mesh: mapped(
            lambda x: lax.all_gather(x, "y", axis=1, tiled=True),
            mesh,
            [normal(r, 20, 56)],
            (P("x", "y"),),
            P("x"),
        ),
        **on,
    )
    case(
        f"mesh/sharded_matmul_{size}",
        FLOAT,
        lambda r, _: (
            lambda a, w: a @ w,
            [normal(r, 36, 72), normal(r, 72, 20)],
            [P("x", "y"), P("y")],
            P("x"),
        ),
        **on,
    )
case(
    "mesh/all_reduce_rows_2x4",
    FLOAT,
    lambda r, mesh: mapped(
        lambda x: lax.psum(x, "x"), mesh, [normal(r, 18, 44)], (P("x", "y"),), P(None, "y")
    ),
    mesh=(2, 4),
)
case(
    "mesh/reduce_scatter_2x4",
    FLOAT,
    lambda r, mesh: mapped(
        lambda x: lax.psum_scatter(x, "y", scatter_dimension=0, tiled=True),
        mesh,
        [normal(r, 24, 36)],
        (P("x", "y"),),
        P(("x", "y")),
    ),
    mesh=(2, 4),
)
case(
    "mesh/all_to_all_1x8",
    EXACT,
    lambda r, mesh: mapped(
        lambda x: lax.all_to_all(x, "y", 0, 1, tiled=True),
        mesh,
        [normal(r, 24, 40)],
        (P(None, "y"),),
        P("y"),
    ),
    mesh=(1, 8),
)
case(
    "mesh/ring_shift_1x8",
    EXACT,
    lambda r, mesh: mapped(
        lambda x: lax.ppermute(x, "y", [(i, (i + 1) % 8) for i in range(8)]),
        mesh,
        [normal(r, 24, 35)],
        (P("y"),),
        P("y"),
    ),
    mesh=(1, 8),
)
case(
    "mesh/replicated_to_sharded_2x4",
    FLOAT,
    lambda r, _: (
        lambda a, b: a + b,
        [normal(r, 10, 36), normal(r, 10, 36)],
        [P(), P("x", "y")],
        P("x", "y"),
    ),
    mesh=(2, 4),
)


# models: whole networks with random weights.
def gpt2(r, _, dtype, layers=2, width=64, heads=2, vocab=211, positions=48, shape=(2, 21)):
    params = m.random_params(r, m.gpt2_shapes(layers, width, vocab, positions), dtype)
    model = partial(m.gpt2, layers=layers, heads=heads)
    return m.positional(model, params), [integers(r, 0, vocab, *shape), *params.values()]


def llama(r, _, layers=2, width=128, heads=4, kv_heads=2, hidden=176, vocab=160, shape=(2, 32)):
    shapes = m.llama_shapes(layers, width, width // heads * kv_heads, hidden, vocab)
    params = m.random_params(r, shapes, BF16)
    model = partial(m.llama, layers=layers, heads=heads, kv_heads=kv_heads)
    by_column, by_row = ("q", "k", "v", "gate", "up"), ("o", "down")
    kinds = [name.split(".")[-1] for name in params]
    specs = [P(None, "y") if k in by_column else P("y") if k in by_row else P() for k in kinds]
    return (
        m.positional(model, params),
        [integers(r, 0, vocab, *shape), *params.values()],
        [P("x"), *specs],
        P("x"),
    )


def resnet(r, _, widths=(16, 24, 40), shape=(2, 48, 48, 3)):
    params = m.random_params(r, m.resnet_shapes(list(widths), 10), BF16)
    model = partial(m.resnet, stages=len(widths) - 1)
    return m.positional(model, params), [normal(r, *shape, dtype=BF16), *params.values()]


def with_parameters(build):
    """Tell the compiler that all but the first argument are weights, so it hoists work on them."""

    def mark(index, weight):
        with set_xla_metadata(
            **{"ttcore.argument_type": "parameter", "ttir.name": f"weight_{index}"}
        ):
            return jax.ffi.ffi_call("tt.mark_argument", jax.typeof(weight))(weight)

    def marked(r, mesh):
        function, *rest = build(r, mesh)
        if on_cpu(mesh):
            return function, *rest
        return (
            lambda x, *weights: function(x, *(mark(*pair) for pair in enumerate(weights)))
        ), *rest

    return marked


def decode_step(r, _):
    def step(q, k, v, keys, values, position):
        keys = lax.dynamic_update_slice(keys, k, (0, 0, position, 0))
        values = lax.dynamic_update_slice(values, v, (0, 0, position, 0))
        return m.attend(q, keys, values, jnp.arange(64) <= position), keys, values

    new = [normal(r, 2, 4, 1, 32, dtype=BF16) for _ in range(3)]
    return step, [*new, *(normal(r, 2, 4, 64, 32, dtype=BF16) for _ in range(2)), np.array(37, I32)]


def training_step(r, _):
    def loss(weights, ids, labels):
        table, hidden, head = weights
        logits = jax.nn.relu(table[ids].mean(1) @ hidden) @ head
        return -(jax.nn.log_softmax(logits) * jax.nn.one_hot(labels, 10)).sum(-1).mean()

    def step(ids, labels, *weights):
        return jax.value_and_grad(loss)(weights, ids, labels)

    weights = [normal(r, 70, 32), normal(r, 32, 48) / 6, normal(r, 48, 10) / 7]
    return step, [integers(r, 0, 70, 16, 5), integers(r, 0, 10, 16), *weights]


# The compiler replaces the tanh form of GELU with the exact one.
case("models/gpt2_f32", 10 * FLOAT, partial(gpt2, dtype=F32))
case("models/gpt2_bf16", HALF, partial(gpt2, dtype=BF16))
case(
    "models/gpt2_traced",
    HALF,
    partial(gpt2, dtype=BF16, layers=1),
    options={"enable_trace": "true"},
)
case("models/llama", HALF, llama)
case(
    "models/llama_cached_weights",
    HALF,
    with_parameters(partial(llama, layers=1)),
    options={"enable_const_eval_on_cpu": "false"},
)
case(
    "models/llama_bfp8",
    BLOCK,
    with_parameters(partial(llama, layers=1)),
    options={"experimental_weight_dtype": "bfp_bf8", "enable_const_eval_on_cpu": "false"},
)
case("models/llama_tensor_parallel_1x2", HALF, partial(llama, layers=1), mesh=(1, 2))
case("models/llama_tensor_parallel_2x4", HALF, partial(llama, layers=1, kv_heads=4), mesh=(2, 4))
case("models/llama_decode_step", HALF, decode_step)
case("models/resnet", HALF, resnet)
case("models/training_step", FLOAT, training_step)

# newer: a later compiler, whose schema numbers the ops differently again.
case(
    "newer/mlp",
    FLOAT,
    lambda r, _: (
        lambda x, w, b: jax.nn.relu(x @ w + b).reshape(-1, 6).astype(BF16),
        [
            integers(r, -4, 5, 9, 40, dtype=F32),
            integers(r, -4, 5, 40, 24, dtype=F32),
            integers(r, -4, 5, 24, dtype=F32),
        ],
    ),
    compiler="0.1.3",
)

# awkward: real binaries that may be refused, and must never give a wrong result.
case(
    "awkward/moved_fields",
    FLOAT,
    lambda r, _: (lambda x: jax.nn.softmax(x.T * 2), [normal(r, 37, 11)]),
    compiler="0.1.3",
)
case(
    "awkward/unknown_op",
    EXACT,
    lambda r, _: (
        lambda ids, table: table[ids],
        [integers(r, 0, 50, 4, 17), normal(r, 50, 32, dtype=BF16)],
    ),
    compiler="0.1.3",
)
case(
    "awkward/missing_host_code",
    HALF,
    with_parameters(partial(llama, layers=1, width=64, hidden=64, vocab=32)),
    options={"enable_const_eval_on_cpu": "true"},
)

# large: real sizes, program only.
GPT2_124M = {
    "layers": 12,
    "width": 768,
    "heads": 12,
    "vocab": 50257,
    "positions": 1024,
    "shape": (1, 128),
}
LLAMA_WIDE = {
    "layers": 4,
    "width": 2048,
    "heads": 32,
    "kv_heads": 8,
    "hidden": 8192,
    "vocab": 32000,
    "shape": (1, 128),
}
case("large/gpt2_124m_f32", HALF, partial(gpt2, dtype=F32, **GPT2_124M), record=False)
case("large/gpt2_124m_bf16", HALF, partial(gpt2, dtype=BF16, **GPT2_124M), record=False)
case("large/llama_1x1", HALF, partial(llama, **LLAMA_WIDE), record=False)
case("large/llama_1x8", HALF, partial(llama, **LLAMA_WIDE), mesh=(1, 8), record=False)
