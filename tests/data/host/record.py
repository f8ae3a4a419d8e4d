"""Record what the real compiler hoists: `python tests/data/host/record.py`. Needs `[compile]`.

Every argument is a weight, so each formula below becomes a host function. The module is saved at
two stages, with those functions in TTIR and in the LLVM dialect, beside JAX's own results.
"""

import lzma
import re
import tempfile
from pathlib import Path

import numpy as np
import safetensors.torch

import ttrt
from ttrt.stablehlo.extra import require_jax

require_jax()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
from jax import lax  # noqa: E402

HERE = Path(__file__).parent
rng = np.random.default_rng(0)


def real(*shape):
    return rng.standard_normal(shape or (3, 5), np.float32)


def unit():
    return rng.uniform(0.05, 0.95, (3, 5)).astype(np.float32)


def whole(*shape, low=-50, high=50):
    return rng.integers(low, high, shape or (3, 5), np.int32)


def special():
    return np.array([[0, -0.5, 2.5, np.inf, -np.inf, np.nan]], np.float32)


def each(*functions):
    return lambda *arguments: [function(*arguments) for function in functions]


def as_floats(*functions):
    return lambda *arguments: [f(*arguments).astype(jnp.float32) for f in functions]


def gelu(x):
    return jax.nn.gelu(x, approximate=False)


def convolve(x, w):
    axes, padding = ("NHWC", "HWIO", "NHWC"), ((1, 0), (2, 1))
    return lax.conv_general_dilated(x, w, (2, 1), padding, None, (1, 2), axes)


def max_pool(x):
    padding = ((0, 0), (1, 0), (0, 1), (0, 0))
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), padding)


def rotary_table(frequencies):
    angles = jnp.arange(7, dtype=jnp.float32)[:, None] * frequencies
    return jnp.concatenate([jnp.cos(angles), jnp.sin(angles)], axis=-1)


def fold_batch_norm(weight, scale, variance):
    return weight * (scale / jnp.sqrt(variance + 1e-5))[:, None, None]


COMPARISONS = (lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge)
CASES = {
    "rounding": (each(jnp.abs, jnp.negative, jnp.ceil, jnp.floor, jnp.sign), real()),
    "exponential": (each(jnp.exp, jnp.expm1, jnp.tanh, lax.logistic, lax.erf), real()),
    "trigonometric": (each(jnp.sin, jnp.cos, jnp.tan, jnp.arctan), real()),
    "roots": (each(jnp.sqrt, lax.rsqrt, jnp.cbrt, jnp.log, jnp.log1p, jnp.reciprocal), unit()),
    "inverses": (each(jnp.arcsin, jnp.arccos, jnp.arcsinh), unit()),
    "erfc": (lax.erfc, real()),
    "activations": (each(jax.nn.relu, jax.nn.relu6, jax.nn.silu, gelu), 4 * real()),
    "more_activations": (each(jax.nn.leaky_relu, jax.nn.hard_sigmoid, jax.nn.mish), 4 * real()),
    "finite": (as_floats(jnp.isfinite, jnp.isnan), special()),
    "arithmetic": (each(lax.add, lax.sub, lax.mul, lax.div, lax.max, lax.min), real(), real()),
    "powers": (each(lax.pow, lax.atan2, lax.rem), unit(), unit()),
    "integers": (each(lax.add, lax.sub, lax.mul, lax.max, lax.min), whole(), whole()),
    "integer_signs": (each(jnp.abs, jnp.negative, jnp.sign), whole()),
    "quotient": (lax.div, whole(), whole(low=1, high=9)),
    "remainder": (lax.rem, whole(low=0), whole(low=1, high=9)),
    "bits": (each(lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor), whole(), whole()),
    "complement": (lax.bitwise_not, whole()),
    "shifts": (each(lax.shift_left, lax.shift_right_logical), whole(), whole(low=0, high=31)),
    "comparisons": (as_floats(*COMPARISONS), real().round(), real().round()),
    "integer_comparisons": (as_floats(*COMPARISONS), whole(low=47), whole(low=47)),
    "logic": (as_floats(lambda a, b: ((a > 0) & (b > 0)) | ~((a > 1) ^ (b < 0))), real(), real()),
    "select": (lambda a, b: jnp.where(a > b, a, 2 * b), real(), real()),
    "clamp": (lambda a: lax.clamp(-0.5, a, 0.25), real()),
    "to_float": (lambda a: a.astype(jnp.float32) / 4, whole()),
    "to_integer": (lambda a: a.astype(jnp.int32) * 3, (9 * real()).round()),
    "transpose": (lambda a: a.transpose(2, 0, 1).reshape(8, 3), real(2, 3, 4)),
    "slice": (lambda a: a[1:, 1:6:2] * 2, real(3, 7)),
    "pad": (lambda a: jnp.pad(a, ((1, 0), (2, 3)), constant_values=1.5), real()),
    "concatenate": (lambda a, b: jnp.concatenate([a, b, a], 1), real(3, 2), real()),
    "broadcast": (lambda a: jnp.broadcast_to(a, (2, 3, 4)) + 1, real(3, 1)),
    "tile": (lambda a: jnp.tile(a, (2, 3)), real()),
    "constants": (lambda a: a * np.arange(15, dtype=np.float32).reshape(3, 5) ** 0.5, real()),
    "mask": (lambda a: jnp.where(np.arange(15).reshape(3, 5) % 4 == 1, a, -jnp.inf), real()),
    "triangle": (lambda a: a * jnp.tri(3, 5), real()),
    "scalar": (lambda a: a * 3 + 1, np.float32(1.5)),
    "reductions": (
        each(lambda a: a.sum((0, 2)), lambda a: a.max(1), lambda a: a.min(), lambda a: a.mean(2)),
        real(2, 3, 4),
    ),
    "integer_reductions": (each(lambda a: a.sum(1), lambda a: a.max(0)), whole()),
    "product": (lambda a: a.prod(1), real()),
    "argmax": (lambda a: a.argmax(1), real()),
    "any_and_all": (as_floats(lambda a: (a > 1).any(1), lambda a: (a > -1).all(0)), real()),
    "running_sum": (lambda a: a.cumsum(1), real()),
    "softmax": (jax.nn.softmax, real()),
    "matmul": (lambda a, b, c: a @ b.T + c, real(), real(4, 5), real(4)),
    "contraction": (lambda a, b: jnp.einsum("ibk,kjb->bij", a, b), real(3, 2, 4), real(4, 5, 2)),
    "convolution": (convolve, real(1, 6, 7, 2), real(3, 2, 2, 4)),
    "max_pool": (max_pool, real(1, 6, 5, 2)),
    "rotary_table": (rotary_table, real(4)),
    "fold_batch_norm": (fold_batch_norm, real(3, 2, 2), real(3), np.abs(real(3))),
}


def everything(arguments):
    return {name: CASES[name][0](*given) for name, given in arguments.items()}


def named(tree):
    """In the order of the program's outputs."""
    return {
        f"{name}.{at}": np.asarray(array)
        for name in sorted(tree)
        for at, array in enumerate(jax.tree.leaves(tree[name]))
    }


def main():
    arguments = {name: case[1:] for name, case in CASES.items()}
    with tempfile.TemporaryDirectory() as folder:
        options = {"enable_const_eval_on_cpu": True, "export_path": folder}
        model = ttrt.compile(everything, arguments, weights=["arguments"], options=options)
        for dialect, pattern in (("ttir", "ttnn_[0-9]*"), ("llvm", "ttnn_runtime_*")):
            (dump,) = Path(folder, "irs").glob(pattern)
            text = re.sub(r'loc\("/[^"]*/', 'loc("', dump.read_text())  # No folder of this machine.
            (HERE / f"{dialect}.mlir.xz").write_bytes(lzma.compress(text.encode()))
    inputs = zip(model.binary.programs[0].input_names, model.inputs(arguments), strict=True)
    (HERE / "inputs.safetensors").write_bytes(safetensors.torch.save(dict(inputs)))
    np.savez(HERE / "expected.npz", **named(everything(arguments)))


if __name__ == "__main__":
    main()
