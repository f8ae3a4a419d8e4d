"""The verdict by control runs: wrong results must fail it, and right ones pass."""

import math

import pytest
import torch
from safetensors.torch import save_file

import ttrt
from support import DATA, normal
from ttrt import Limits
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.outputs import check_outputs, read_expected, vacuous_output


def noise(*shape, seed=0):
    return torch.from_numpy(normal(*shape, seed=seed))


def checked(builder, inputs, expected, limits=None, **mesh):
    binary = builder.build()
    run = RepeatableRun(binary, inputs, mesh=ttrt.open_mesh(binary.mesh_shape, **mesh))
    return check_outputs(run, run.submit(), expected, limits or Limits())


def passes(builder, inputs, *expected, **mesh):
    return all(check.passed for check in checked(builder, inputs, expected, **mesh))


def declared(*tensors):
    b = ttrt.Builder()
    return b, *(b.input(x.shape, ttrt.Tensor.from_torch(x).dtype) for x in tensors)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_large_columns_hide_no_error_in_a_small_one(dtype):
    x, weight = noise(64, 48).to(dtype), 50 * noise(48, 32).to(dtype)
    weight[:, 4] /= 1000
    b, *refs = declared(x, weight)
    b.output(b.op("matmul", *refs))
    right = (x.double() @ weight.double()).to(dtype)
    assert passes(b, [x, weight], right)
    (check,) = checked(b, [x, weight], [right * torch.where(torch.arange(32) == 4, -1, 1)])
    assert check.verdict.element.position[1] == 4


def test_a_long_float32_sum_passes_in_any_order():
    x, weight = noise(8, 20_000), noise(20_000, 8)
    b, *refs = declared(x, weight)
    b.output(b.op("matmul", *refs))
    in_order = (x.numpy()[:, :, None] * weight.numpy()).cumsum(1)[:, -1]
    assert passes(b, [x, weight], torch.from_numpy(in_order))
    assert not passes(b, [x, weight], torch.from_numpy(in_order) * 1.001)


def test_shifted_rows_and_swapped_probabilities_fail():
    x = noise(32, 64).bfloat16()
    b, ref = declared(x)
    b.output(b.op("add", ref, ref), b.op("softmax", ref, dimension=-1))
    shifted = (2 * x + 0.1 * (-1) ** torch.arange(32)[:, None]).bfloat16()
    swapped = x.float().softmax(-1).bfloat16()
    top = swapped[5].topk(2).indices
    swapped[5, top] = swapped[5, top.flip(0)]
    assert not any(check.passed for check in checked(b, [x], [shifted, swapped]))
    assert passes(b, [x], 2 * x, x.float().softmax(-1))


def test_a_gradient_that_is_zero_but_for_rounding_passes():
    x = noise(64, 1)
    b, ref = declared(x)
    centred = b.op("subtract", ref, b.op("mean", ref, dim_arg=[0], keep_dim=True))
    b.output(b.op("sum", centred, dim_arg=[0], keep_dim=False))
    assert passes(b, [x], torch.tensor([-9.5e-7])) and not passes(b, [x], torch.tensor([0.01]))


def test_a_variance_that_cancels_passes_with_a_warning():
    x = (100 + 3 * noise(32, 64)).bfloat16()
    b, ref = declared(x)
    mean, squares = (b.op("mean", y, dim_arg=[1]) for y in (ref, b.op("multiply", ref, ref)))
    b.output(b.op("subtract", squares, b.op("multiply", mean, mean)))
    (check,) = checked(b, [x], [x.float().var(1, correction=0).bfloat16()])
    assert check.passed and check.warning.startswith("rounding alone takes output 0 off")
    assert ttrt.compare_ops(b.build(), [x])


@pytest.mark.parametrize("seed", range(10))
def test_an_argmax_may_differ_only_at_near_ties(seed):
    x, up, down = (noise(*shape, seed=seed).bfloat16() for shape in [(128, 32), (32, 64), (64, 16)])
    b, ours, *weights = declared(x, up, down)
    hidden = b.op("relu", b.op("matmul", ours, weights[0]))
    b.output(b.op("argmax", b.op("matmul", hidden, weights[1]), dim=1))
    logits = (x.double() @ up.double()).relu() @ down.double()
    wrong = logits.argmax(1)
    clear = logits.topk(2).values.diff().abs().argmax()
    wrong[clear] = logits[clear].argmin()
    assert passes(b, [x, up, down], logits.argmax(1)) and not passes(b, [x, up, down], wrong)


def test_a_float_that_follows_a_decision_may_jump_at_a_tie():
    x = noise(256, 64).bfloat16()
    b, ref = declared(x)
    b.output(b.op("floor", b.op("exp", ref)))
    right = x.double().exp().floor().bfloat16()
    assert not torch.equal(right, x.exp().floor())
    assert passes(b, [x], right) and not passes(b, [x], right + (x.abs() < 0.5) * (x > 0.3))


def test_equal_values_may_come_in_any_order():
    x = torch.tensor([[0.0, 5, 0, 5, 1, 0, 7, 3]])
    b, ref = declared(x)
    b.output(*b.add("topk", ref, k=7, dim=1, largest=True))
    values = torch.tensor([[7.0, 5, 5, 3, 1, 0, 0]])
    assert passes(b, [x], values, torch.tensor([[6, 3, 1, 7, 4, 5, 0]]))
    assert not passes(b, [x], values, torch.tensor([[6, 3, 1, 4, 7, 5, 0]]))


def test_masks_and_positions_are_not_moved_and_so_excuse_nothing():
    x, kept = noise(16, 32).bfloat16(), (noise(16, 32, seed=1) > 0).bfloat16()
    b, scores, mask = declared(x, kept)
    one, huge = (b.op("full", shape=[1], fill_value=y, dtype="bfloat16") for y in (1.0, -3e38))
    bias = b.op("multiply", b.op("subtract", one, b.op("multiply", mask, mask)), huge)
    b.output(b.op("softmax", b.op("add", scores, bias), dimension=-1))
    right, wrong = ((x.float() * y).masked_fill(kept == 0, -math.inf).softmax(-1) for y in (1, 1.1))
    assert passes(b, [x, kept], right) and not passes(b, [x, kept], wrong)


def test_a_reference_that_is_narrower_than_the_run_passes():
    x, weight = noise(32, 64), noise(64, 64) / 8
    b, ours, theirs = declared(x, weight)
    b.output(b.op("matmul", b.op("tanh", b.op("matmul", ours, theirs)), theirs))
    right = (x.bfloat16() @ weight.bfloat16()).tanh() @ weight.bfloat16()
    assert passes(b, [x, weight], right) and not passes(b, [x, weight], right.float())


def test_a_verdict_repeats_and_leaves_the_mesh_as_it_was():
    b, x = ttrt.Builder(), noise(8, 32).bfloat16()
    prepare = b.function("prepare")
    prepare.output(prepare.op("sin", prepare.input(x.shape, "bfloat16")))
    b.output(b.op("exp", *b.load_cached(prepare, b.input(x.shape, "bfloat16"))))
    run = RepeatableRun(b.build(), [x])
    outputs, stats = run.submit(), run.mesh.stats.copy()
    first, second = (
        check_outputs(each, outputs, [x], Limits())
        for each in (run, RepeatableRun(run.binary, [x]))
    )
    assert first == second and not first[0].passed and run.mesh.stats == stats
    assert torch.equal(run.submit()[0].to_torch(), outputs[0].to_torch())


def test_outputs_that_agree_to_rounding_cost_no_control(monkeypatch):
    monkeypatch.delattr(RepeatableRun, "control")
    b, ref = declared(x := noise(8, 32).bfloat16())
    b.output(b.op("sin", ref))
    assert passes(b, [x], x.double().sin())


@pytest.mark.parametrize("limits", [Limits(), Limits(atol=1)])
@pytest.mark.parametrize(("values", "lack"), [([math.nan] * 4, "all NaN"), ([], "empty")])
def test_an_output_that_holds_nothing_proves_nothing(values, lack, limits):
    b, ref = declared(x := torch.tensor(values))
    b.output(b.op("neg", ref))
    (check,), found = checked(b, [x], [x], limits), ttrt.compare_ops(b.build(), [x])
    assert check.lines() == [f"output 0: it is {lack} on both sides, so nothing was compared"]
    assert not check.passed and not found.passed and lack in found.reason
    assert vacuous_output(found.outputs) == f"output 0 is {lack}"


def test_an_empty_output_may_stand_beside_others():
    b, *refs = declared(*(inputs := [torch.ones(0), torch.ones(3)]))
    b.output(*(b.op("abs", ref) for ref in refs))
    assert passes(b, inputs, *inputs) and ttrt.compare_ops(b.build(), inputs)


def test_an_unrelated_block_float_loosens_no_limit():
    b, first, second = declared(x := noise(32, 32), x)
    b.output(b.op("neg", first), b.typecast(b.typecast(second, "bfloat4_b"), "float32"))
    assert [check.passed for check in checked(b, [x, x], [-x * 1.001, x])] == [False, True]


def test_a_cast_inside_the_binary_passes_with_a_warning_and_is_named_under_a_tight_limit():
    case = DATA / "misleading" / "float32_max_pool"
    binary = ttrt.load(f"{case}.ttnn")
    run = RepeatableRun(binary, ttrt.read_inputs(f"{case}.inputs.safetensors", binary))
    expected, _ = read_expected(f"{case}.expected.safetensors", binary.programs[0])
    (check,) = check_outputs(run, run.submit(), expected, Limits())
    assert check.passed and check.warning
    found = ttrt.compare_ops(binary, run.inputs, limits=Limits(tolerance=1e-4))
    assert found.cause.op.name == "typecast"


def test_a_files_tolerance_is_a_share_of_the_largest_value(tmp_path):
    b, x = ttrt.Builder(), torch.tensor([100.0, 1, 1, 1])
    b.output(b.op("abs", b.input(x.shape)))
    for error, is_within in (0.9, True), (1.1, False):
        off = x + torch.tensor([0, error, 0, 0])
        save_file({"output_0": off}, tmp_path / "expected", {"tolerance": "0.01"})
        expected, stated = read_expected(tmp_path / "expected", b.build().programs[0])
        (check,) = checked(b, [x], expected, Limits().over(stated))
        assert check.passed is is_within and "tolerance 0.01, from the expected file" in str(check)


def test_of_several_bad_devices_the_worst_is_named():
    b, x = ttrt.Builder((1, 4)), noise(8, 32)
    b.output(b.op("neg", b.input(x.shape)))
    (check,) = checked(b, [x], [tuple(-x * factor for factor in (1, 1.1, 3, 1.2))])
    assert check.device == 2 and check.lines()[0].startswith("output 0, device 2: ")
    assert "devices 1, 2, 3 fail" in str(check)


def test_a_deep_bfloat16_encoder_passes_against_another_way_of_rounding():
    """As MiniLM does against PyTorch: close on the whole, but for a few elements."""
    b, x = ttrt.Builder(), noise(64, 96).bfloat16()
    weights = [(noise(96, 96, seed=layer) / 8).bfloat16() for layer in range(16)]
    state, *refs = (b.input(each.shape, "bfloat16") for each in (x, *weights))
    expected = x.float()
    for ref, weight in zip(refs, weights, strict=True):
        update = b.op("sin", b.op("matmul", state, ref))
        state = b.op("layer_norm", b.op("add", state, update), epsilon=1e-5)
        expected = expected + (expected @ weight.float()).sin()
        expected = torch.nn.functional.layer_norm(expected, (96,))
    b.output(state)
    (check,) = checked(b, [x, *weights], [expected.bfloat16()])
    assert check.passed and check.verdict.metrics.error > 0.03
