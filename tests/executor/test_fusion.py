"""A fused run has the bits of a watched one, and each pass really takes part."""

import logging
from collections import Counter

import numpy as np
import pytest
import torch

import ttrt
from support import normal
from ttrt.executor import plan
from ttrt.executor.fusion import replay, row_blocks
from ttrt.executor.fusion.work import Elementwise

ODD_VALUES = [0.0, -0.0, 1e-40, -1e-39, 3e38, 1.00390625, 1.01171875]  # The last two are ties.


@pytest.fixture(autouse=True)
def done(monkeypatch):
    """Fuses at the first run. Counts what is replayed, and the stretches that fell back."""
    counts = Counter()

    def name(work):
        return (
            "loop" if isinstance(work, Elementwise) else getattr(work.function, "__name__", "step")
        )

    def counting(method):
        def build(self, works):
            action = method(self, works)
            names = list(map(name, works if isinstance(works, list) else [works]))
            return lambda *state: counts.update(names) or action(*state)

        return build

    def attempt(self, *arguments, attempt=replay.FusedSteps._attempt):
        counts["fell back"] += 1
        results = attempt(self, *arguments)
        counts["fell back"] -= results is not None
        return results

    steps = replay.FusedSteps
    monkeypatch.setattr(plan, "RUNS_BEFORE_FUSING", 0)
    monkeypatch.setattr(steps, "_batch", counting(steps._batch))
    monkeypatch.setattr(steps, "_call", counting(steps._call))
    monkeypatch.setattr(steps, "_attempt", attempt)
    return counts


def fused(builder, *inputs):
    """A function that submits to a mesh that has recorded these inputs, and checks the bits."""
    binary, mesh = builder.build(), ttrt.open_mesh()
    mesh.submit(binary, inputs)

    def run(*given):
        outputs = mesh.submit(binary, given)
        watched = mesh.submit(binary, given, hooks=[ttrt.Hook()])
        assert [out.to_bytes() for out in outputs] == [out.to_bytes() for out in watched]
        return outputs

    run.copied = lambda: mesh.engine.copied_storage(binary)
    return run


def random_program(rng, shape, dtype):
    """Elementwise ops, casts, views and copies, each on recent values."""
    b = ttrt.Builder()
    values = [b.input(shape, dtype)]

    def like(x):
        earlier = [v for v in values if v.shape == x.shape]
        if rng.random() < 0.5:
            return earlier[rng.integers(len(earlier))]
        sizes = [size if rng.random() < 0.6 else 1 for size in x.shape]
        return b.input(sizes, x.dtype if rng.random() < 0.8 else "float32")

    for _ in range(12):
        x = values[-min(rng.geometric(0.8), len(values))]
        axis, order = int(rng.integers(3)), rng.permutation(3).tolist()
        begins = [int(rng.integers(size // 4 + 1)) for size in x.shape]
        other = "float32" if x.dtype == "bfloat16" else "bfloat16"
        match rng.integers(14):
            case 0 | 1 | 2:
                x = b.op(rng.choice(["add", "subtract", "multiply", "divide"]), x, like(x))
            case 3:
                x = b.op(rng.choice(["neg", "relu", "tanh"]), x)
            case 4:
                test = b.op(rng.choice(["gt", "ge", "lt", "le", "eq", "ne"]), x, like(x))
                x = b.op("where", test, x, like(x))
            case 5:
                x = b.typecast(x, other)
            case 6 | 7:
                x = b.op("permute", x, permutation=order)
            case 8:
                x = b.reshape(x, [x.shape[at] for at in order])
            case 9:
                x = b.op("slice_static", x, begins=begins, ends=x.shape, step=[1, 1, axis + 1])
            case 10:
                x = b.op("concat", x, b.op("neg", x), dim=axis)
            case 11:
                x = b.op("rms_norm", x, b.input(x.shape[-1:], x.dtype), epsilon=1e-5)
            case 12:  # Its calls are not known, so it is replayed as one.
                x = b.op("cumsum", x, dim=axis)
            case 13:
                x = b.op("repeat_interleave", x, repeats=2, dim=axis - 3)
        values.append(x)
    b.output(values[-1], values[rng.integers(len(values))])
    return b


def random_inputs(rng, builder, odd_values=()):
    inputs = []
    for ref in builder.build().programs[0].inputs:
        values = rng.standard_normal(ref.shape, np.float32)
        if odd_values:
            values = np.where(
                rng.random(ref.shape) < 0.1, rng.choice(odd_values, ref.shape), values
            )
        inputs.append(torch.tensor(values).to(getattr(torch, ref.dtype)))
    return inputs


@pytest.mark.parametrize("seed", range(18))
def test_random_programs_keep_their_bits(seed, done):
    rng = np.random.default_rng(seed)
    shape = [(2, 3, 37), (4, 1, 16), (6, 96, 70)][seed % 3]  # The last is for threads to share.
    b = random_program(rng, shape, ["float32", "bfloat16"][seed % 2])
    run = fused(b, *random_inputs(rng, b))
    first = run(*random_inputs(rng, b))
    kept = [out.to_bytes() for out in first]
    assert done["loop"]
    run(*random_inputs(rng, b, ODD_VALUES))
    run(*random_inputs(rng, b, [*ODD_VALUES, np.inf, np.nan, -np.nan]))
    assert [out.to_bytes() for out in first] == kept  # No output lies in the arena.


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "divide"])
def test_a_chain_is_one_loop_that_rounds_after_each_step(name, dtype, done):
    b = ttrt.Builder()
    x, y = b.input((64, 33), dtype), b.input((1, 33), dtype)
    turned = b.op("permute", b.op(name, b.op("multiply", x, y), y), permutation=[1, 0])
    b.output(b.op("relu", b.op(name, turned, b.input((1, 1), dtype))))
    rng = np.random.default_rng(0)
    others = random_inputs(rng, b)[1:]
    fused(b, *random_inputs(rng, b))(random_inputs(rng, b, ODD_VALUES)[0], *others)
    assert +done == {"loop": 1}


@pytest.mark.parametrize("rows", [1, 70])
def test_products_and_loops_in_a_row_follow_new_operands(rows, done):
    b = ttrt.Builder()
    x, weight, bias = b.input((rows, 512)), b.input((512, 512)), b.input((512,))
    x = b.op("relu", b.op("linear", x, weight, bias, transpose_b=True))
    b.output(b.op("neg", b.op("matmul", x, weight, transpose_b=True)))
    rng = np.random.default_rng(0)
    run = fused(b, *random_inputs(rng, b))
    for x, weight, bias in (random_inputs(rng, b) for _ in range(2)):
        wanted = -np.maximum(x.numpy() @ weight.numpy().T + bias.numpy(), 0) @ weight.numpy().T
        np.testing.assert_allclose(run(x, weight, bias)[0].to_torch(), wanted, atol=1e-2)
    assert done["loop"] and not done["fell back"]


def test_a_nan_or_another_layout_is_left_to_the_steps(done):
    b = ttrt.Builder()
    b.output(b.op("add", b.op("neg", b.input((8, 8))), b.input((8, 8))))
    x = torch.from_numpy(normal(8, 8))
    run = fused(b, x, x)
    run(x.T, x)
    run(x.log(), x)
    assert done["fell back"] == 2
    np.testing.assert_array_equal(run(x, 3 * x)[0].to_torch(), 3 * x - x)
    assert done["fell back"] == 2


def test_attention_runs_in_blocks(monkeypatch, done):
    monkeypatch.setattr(row_blocks, "_BLOCK_BYTES", 2 * 48 * 48 * 4)
    b = ttrt.Builder()
    query, key, value = (b.input((5, 48, 16)) for _ in range(3))
    scores = b.reshape(b.op("matmul", query, key, transpose_b=True), (1, 5, 48, 48))
    scores = b.op("add", scores, b.input((1, 1, 48, 48)))
    weights = b.op("softmax", scores, dimension=3, numeric_stable=True)
    b.output(b.op("matmul", b.reshape(weights, (5, 48, 48)), value))
    rng = np.random.default_rng(0)
    fused(b, *random_inputs(rng, b))(*random_inputs(rng, b))
    assert +done == {"bmm": 6, "loop": 3, "softmax": 3}


def test_dead_results_give_up_their_places(monkeypatch):
    sizes, empty = [], ttrt.tensor.buffers.empty
    monkeypatch.setattr(ttrt.tensor.buffers, "empty", lambda n, d: sizes.extend(n) or empty(n, d))
    b = ttrt.Builder()
    x = weight = b.input((32, 32))
    for _ in range(9):
        x = b.op("softmax", b.op("matmul", x, weight), dimension=1, numeric_stable=True)
    b.output(x)
    fused(b, normal(32, 32))(normal(32, 32))
    assert sizes == [2 * 32 * 32 * 4]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")
def test_a_reordered_weight_is_kept_only_while_it_cannot_change():
    b = ttrt.Builder()
    sizes = {"batch_size": 1, "input_height": 8, "input_width": 8, "kernel_size": [3, 3]}
    fields = {"stride": [1, 1], "padding": [1, 1], "dilation": [1, 1], "groups": 1, **sizes}
    x, weight = b.input((1, 1, 64, 128)), b.input((128, 128, 3, 3), layout="row_major")
    b.output(b.op("conv2d", x, weight, in_channels=128, out_channels=128, **fields))
    x, weight = torch.randn(x.shape), torch.randn(weight.shape)
    run = fused(b, x, weight)
    run(x, weight)
    run(x, weight.neg_())
    assert not run.copied()
    for scale in 1, 2:
        resident = ttrt.Tensor(ttrt.Tensor.from_torch(weight).type, scale * weight)
        (planes,) = run(x, resident)
        assert run.copied() == {resident.contents.value().data_ptr()}
    wanted = torch.conv2d(x.view(1, 8, 8, 128).movedim(3, 1), 2 * weight, padding=1).movedim(1, 3)
    np.testing.assert_allclose(planes.to_torch().view(wanted.shape), wanted, atol=1e-3)


def test_a_formula_that_looks_at_values_looks_again():
    b = ttrt.Builder()
    b.output(b.op("softmax", b.input((2, 4)), dimension=1, numeric_stable=False))
    (weights,) = fused(b, torch.zeros(2, 4))(torch.full((2, 4), 100.0))
    assert not weights.to_torch().any()


def test_an_op_that_only_logs_is_not_replayed(caplog):
    b = ttrt.Builder()
    x = b.op("neg", b.input((2,)))
    b.add("breakpoint", x)
    b.output(b.op("neg", x))
    with caplog.at_level(logging.WARNING):
        fused(b, normal(2))(normal(2))
    assert len(caplog.messages) == 3


def test_a_recording_made_in_inference_mode_serves_outside_it(done):
    b = ttrt.Builder()
    x = b.input((4, 4))
    b.output(b.op("neg", b.op("matmul", x, x)))
    with torch.inference_mode():
        run = fused(b, normal(4, 4))
    run(normal(4, 4))
    assert +done == {"matmul": 1, "loop": 1}
