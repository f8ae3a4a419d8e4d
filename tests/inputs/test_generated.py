"""Generated inputs are ones that the program can use."""

import numpy as np
import pytest
import torch

import ttrt
from support import PROGRAMS, submit
from ttrt.builder import tensor_type
from ttrt.executor.generate import deferred_inputs


@pytest.mark.parametrize("init", ["randn", "arange", "ones", "zeros"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (3, 0), (1, 1000), (1, -1000)])
def test_generated_indices_stay_in_the_table_through_arithmetic(init, scale, offset):
    b = ttrt.Builder()
    ids = b.input((8, 32), "int32")
    for name, value in (("multiply", scale), ("add", offset)):
        ids = b.op(name, ids, b.op("full", shape=(1, 1), fill_value=value, dtype="int32"))
    b.output(b.embedding(b.reshape(ids, (1, 256)), b.input((20, 4))))
    indices = ttrt.generate_inputs(b.build(), init=init)[0] * scale + offset
    assert indices.min() >= 0 and indices.max() < 20
    assert init != "randn" or len(indices.unique()) > 2


def test_generated_indices_that_combine_are_narrowed_together():
    b = ttrt.Builder()
    row, column = b.input((1, 64), "int32"), b.input((1, 64), "int32")
    width = b.op("full", shape=(1, 1), fill_value=48, dtype="int32")
    flat = b.op("add", b.op("multiply", row, width), column)
    b.output(b.embedding(flat, b.input((96, 4))), b.embedding(column, b.input((2, 4))))
    rows, columns, *_ = ttrt.generate_inputs(b.build())
    assert 0 <= (rows * 48 + columns).min() <= (rows * 48 + columns).max() < 96


def test_a_generated_expert_mapping_gives_each_device_an_equal_share():
    b = ttrt.Builder((2, 2))
    scores, mapping = b.input((1, 2, 3, 8)), b.input((8, 4), "int32")
    mapping = b.reshape(b.typecast(mapping, "uint16"), (1, 1, 8, 4))
    types = [tensor_type((1, 2, 3, 2)), tensor_type((1, 1, 3, 2), "uint16")]
    operands = scores, mapping, b.input((1, 2, 3, 2), "uint16")
    b.output(*b.add("moe_expert_token_remap", *operands, reduction_size=2, out=types))
    inputs = ttrt.generate_inputs(b.build())
    assert inputs[1].tolist() == np.eye(4).repeat(2, axis=0).tolist()
    assert any(shard.any() for shard in submit(b, *inputs)[0].shards())


def test_the_seed_alone_decides_generated_values():
    b = ttrt.Builder()
    b.output(b.input((3, 5)))
    binary = b.build()
    first, again, other = (
        ttrt.generate_inputs(binary, seed=seed)[0] for seed in (1, np.int64(1), 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_by_default_a_weight_is_scaled_by_its_fan_in():
    b = ttrt.Builder()
    prepare = b.function("prepare")
    prepare.output(prepare.op("transpose", prepare.input((8, 64)), dim0=0, dim1=1))
    x, weight = b.input((4, 64)), b.input((8, 64))
    b.output(b.op("matmul", x, *b.load_cached(prepare, weight)))
    scaled, plain = ttrt.generate_inputs(b.build()), ttrt.generate_inputs(b.build(), init="randn")
    assert torch.equal(scaled[0], plain[0]) and torch.equal(scaled[1], plain[1] / 8)


@pytest.mark.parametrize("name", ["gpt2_bf16", "gpt2_traced", "llama_bfp8", "resnet"])
def test_a_correct_model_passes_comparison_mode_on_generated_inputs(name):
    binary = ttrt.load(PROGRAMS / "models" / f"{name}.ttnn")
    scaled, plain = ttrt.generate_inputs(binary), ttrt.generate_inputs(binary, init="randn")
    assert any(not torch.equal(*pair) for pair in zip(scaled, plain, strict=True))
    assert ttrt.compare_ops(binary, scaled).passed


def scalar(b, value):
    return b.op("full", shape=(1, 1), fill_value=value)


RECIPROCAL_ROOT = [{"op_type": "Rsqrt", "params": []}]
NEEDS_A_RANGE = {
    "root": lambda b, x, y: b.op("sqrt", b.typecast(x, "bfloat16")),
    "variance": lambda b, x, y: b.op("rsqrt", b.op("add", b.reshape(x, (64, 8)), scalar(b, 1e-5))),
    "logarithm of a sum": lambda b, x, y: b.op("log", b.op("sum", b.op("multiply", x, y))),
    "divisor": lambda b, x, y: b.op("log", b.op("divide", x, y)),
    "arcsine": lambda b, x, y: b.op("add", b.op("asin", x), b.op("log", x)),
    "power": lambda b, x, y: b.op("pow_tensor", x, y),
    "fused root": lambda b, x, y: b.op("add", x, y, activations=RECIPROCAL_ROOT),
    "root of an operand": lambda b, x, y: b.op(
        "add", x, y, input_tensor_b_activations=RECIPROCAL_ROOT
    ),
}


@pytest.mark.parametrize("name", NEEDS_A_RANGE)
def test_inputs_that_reach_a_root_or_logarithm_give_finite_results(name):
    b = ttrt.Builder()
    inner = b.function("inner")
    inner.output(NEEDS_A_RANGE[name](inner, inner.input((8, 64)), inner.input((8, 64))))
    b.output(*b.load_cached(inner, b.input((8, 64)), b.input((8, 64))))
    assert submit(b, *ttrt.generate_inputs(b.build()))[0].to_torch().isfinite().all()


def test_a_running_variance_is_positive_and_a_mean_is_not():
    b = ttrt.Builder()
    terms = [b.input((1, 64, 1, 1)) for _ in range(2)]
    b.output(b.op("batch_norm_inference", b.input((2, 64, 3, 3)), *terms, epsilon=1e-5))
    mean, variance, _ = ttrt.generate_inputs(b.build())
    assert mean.min() < 0 < variance.min()


@pytest.mark.parametrize(
    "square",
    [
        lambda b, x: b.op("multiply", x, b.to_layout(x, "tile")),
        lambda b, x: b.op("pow_scalar", x, rhs=2.0),
        lambda b, x: b.op("pow_tensor", x, scalar(b, 2.0)),
    ],
)
def test_what_a_norm_squares_keeps_both_signs(square):
    b = ttrt.Builder()
    b.output(b.op("rsqrt", b.op("mean", square(b, b.input((8, 64))), dim_arg=[1])))
    assert ttrt.generate_inputs(b.build())[0].min() < 0


def distinct_shards(value):
    return len({shard.sum().item() for shard in (value if isinstance(value, tuple) else [value])})


@pytest.mark.parametrize("with_residual", [False, True])
def test_what_a_collective_combines_differs_between_its_devices(with_residual):
    def summed(axis):
        b = ttrt.Builder((2, 2))
        x = b.input((4, 4))
        total = b.op("all_reduce", x, cluster_axis=axis)
        b.output(b.op("add", x, total) if with_residual else total)
        return b

    (x,) = ttrt.generate_inputs(summed(0).build())
    assert distinct_shards(x) == 2
    down, across = (submit(summed(axis), x)[0].shards()[0] for axis in (0, 1))
    assert not torch.allclose(down, across, atol=0.1)


def test_a_tensor_parallel_layer_gets_sharded_weights_and_one_activation():
    b = ttrt.Builder((1, 4))
    x, up, down = b.input((2, 8)), b.input((8, 4)), b.input((4, 8))
    partial = b.op("matmul", b.op("matmul", x, up), down)
    b.output(b.op("add", x, b.op("all_reduce", partial, cluster_axis=1)))
    inputs = ttrt.generate_inputs(b.build())
    assert list(map(distinct_shards, inputs)) == [1, 4, 4]
    assert submit(b, *inputs)[0].to_torch().shape == (2, 8)  # All devices agree.


def test_an_input_that_the_program_splits_itself_stays_whole():
    b = ttrt.Builder((1, 2))
    parts = b.to_device(b.distribute(b.input((4, 4), place="host"), [None, 0]))
    b.output(b.op("all_reduce", parts, cluster_axis=1))
    assert distinct_shards(ttrt.generate_inputs(b.build())[0]) == 1


def test_deferred_inputs_are_the_same_values_and_weights_are_not_kept():
    b = ttrt.Builder()
    prepare = b.function("prepare")
    prepare.output(prepare.op("neg", prepare.input((8, 8))))
    x, weight = b.input((2, 8)), b.input((8, 8))
    b.output(b.op("matmul", x, *b.load_cached(prepare, weight)))
    binary, mesh = b.build(), ttrt.open_mesh()
    late, (x, weight) = deferred_inputs(binary), ttrt.generate_inputs(binary)
    for _ in range(2):
        torch.testing.assert_close(mesh.submit(binary, late)[0].to_torch(), x @ -weight)
    assert [source.is_kept for source in late] == [True, False]
    assert mesh.stats == {"ConstEvalCacheMiss": 1, "ConstEvalCacheHit": 1}


def test_a_weight_with_a_folded_batch_norm_is_scaled_by_its_fan_in():
    b = ttrt.Builder()
    x, weight, variance = b.input((8, 400)), b.input((400, 50)), b.input((1, 50))
    b.output(b.op("matmul", x, b.op("multiply", weight, b.op("rsqrt", variance))))
    _, weight, variance = ttrt.generate_inputs(b.build())
    assert weight.std() == pytest.approx(1 / 20, rel=0.05) and variance.min() > 0


def test_host_code_gets_positive_vectors_and_scaled_weights():
    b = ttrt.Builder()
    b.libraries.append(b"never loaded")
    given = [b.input(shape, place="host") for shape in ((400, 50), (50, 400), (50,))]
    types = [tensor_type(shape, place="host") for shape in ((50, 400), (400, 50))]
    down, up = b.add("cpu", *given, func_name="fold", out=types)
    b.output(b.op("matmul", b.op("matmul", b.input((8, 400)), b.to_device(up)), b.to_device(down)))
    up, down, variance, _ = ttrt.generate_inputs(b.build())
    assert [up.std(), down.std()] == pytest.approx([400**-0.5, 50**-0.5], rel=0.05)
    assert variance.min() > 0


def test_the_activation_of_a_tensor_parallel_layer_is_replicated_with_no_residual():
    b = ttrt.Builder((1, 2))
    x, up, down = b.input((2, 8)), b.input((8, 4)), b.input((4, 8))
    partial = b.op("matmul", b.op("tanh", b.op("matmul", x, up)), down)
    b.output(b.op("all_reduce", partial, cluster_axis=1))
    assert list(map(distinct_shards, ttrt.generate_inputs(b.build()))) == [1, 2, 2]


def test_the_scores_that_a_top_k_chooses_among_are_no_indices():
    b = ttrt.Builder()
    scores = b.op("matmul", b.input((1, 16)), b.input((16, 40)))
    _, chosen = b.add("topk", scores, k=4, dim=1, largest=True)
    b.output(b.embedding(b.typecast(chosen, "uint32"), b.input((40, 4))))
    x, weight, _ = ttrt.generate_inputs(b.build())
    assert x.min() < 0 < x.max() < 6 and weight.abs().max() < 2
