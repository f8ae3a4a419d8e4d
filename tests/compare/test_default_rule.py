"""Wrong results must fail the default rule, and right ones pass it."""

import math

import pytest
import torch
from safetensors.torch import save_file

import ttrt
from support import DATA, normal, submit
from ttrt import Limits, judge
from ttrt.compare.findings import diagnosis
from ttrt.compare.outputs import check_outputs, read_expected, vacuous_output

DTYPES = [torch.float32, torch.bfloat16]


def noise(*shape, seed=0):
    return torch.from_numpy(normal(*shape, seed=seed))


def checked(builder, inputs, expected, limits=None, compare=False):
    binary = builder.build()
    found = ttrt.compare_ops(binary, inputs) if compare else None
    outputs = submit(builder, *inputs)
    program = binary.programs[0]
    return check_outputs(binary, program, outputs, expected, limits or Limits(), found), found


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mask", [-1e4, -1e9, torch.finfo(torch.bfloat16).min, -math.inf])
@pytest.mark.parametrize("pattern", ["causal", "columns", "rows"])
def test_a_mask_hides_no_error_beside_it(dtype, mask, pattern):
    row, column = torch.arange(32)[:, None], torch.arange(32)
    masked = {"causal": column > row, "columns": column > 19, "rows": row > 19}[pattern]
    right, unrelated = ((noise(32, 32, seed=s) + torch.where(masked, mask, 0.0)) for s in (0, 1))
    assert judge(right.to(dtype), right.double())
    assert not judge(unrelated.to(dtype), right.to(dtype))


def test_a_mask_of_another_size_is_an_error():
    def masked(value):
        return noise(8, 64).masked_fill(torch.arange(64) > 40, value).bfloat16()

    assert "a mask" in judge(masked(-1e4), masked(-1e9)).reason


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_offset_hides_no_change_of_spread(dtype):
    offsets, spread = -100 + 10 * noise(16, 1), 3 * noise(16, 1000)
    assert judge((offsets + spread).to(dtype), (offsets + spread).double())
    verdict = judge((offsets + 0.7 * spread).to(dtype), (offsets + spread).to(dtype))
    assert not verdict and "too small" in verdict.reason


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_huge_row_or_column_hides_no_error_in_the_rest(dtype):
    for huge in (slice(0, 1),), (slice(None), slice(7, 8)):
        right = noise(32, 256)
        right[huge] *= 3000
        wrong = noise(32, 256, seed=1)
        wrong[huge] = right[huge]
        assert judge(right.to(dtype), right) and not judge(wrong.to(dtype), right)


def test_one_wrong_row_or_element_among_many_fails():
    right = noise(512, 256).bfloat16()
    stale, spike = right.clone(), right.clone()
    stale[300], spike[17, 5] = right[299], 8
    assert judge(stale, right).element.position[0] == 300
    assert judge(spike, right).element.position == (17, 5)


@pytest.mark.parametrize("limits", [Limits(), Limits(atol=1)])
@pytest.mark.parametrize(("values", "lack"), [([math.nan] * 4, "all NaN"), ([], "empty")])
def test_an_output_that_holds_nothing_proves_nothing(values, lack, limits):
    b, x = ttrt.Builder(), torch.tensor(values)
    b.output(b.op("neg", b.input(x.shape)))
    (check,), found = checked(b, [x], [x], limits, compare=True)
    assert str(check) == f"output 0: it is {lack} on both sides, so nothing was compared"
    assert not check.passed and not found.passed and lack in found.reason
    assert vacuous_output(found.outputs) == f"output 0 is {lack}"


def test_an_empty_output_may_stand_beside_others():
    b, inputs = ttrt.Builder(), [torch.ones(0), torch.ones(3)]
    b.output(*(b.op("abs", b.input(x.shape)) for x in inputs))
    checks, found = checked(b, inputs, inputs, compare=True)
    assert all(check.passed for check in checks) and found.passed
    assert vacuous_output(found.outputs) is None


def test_an_unrelated_block_float_loosens_no_limit():
    b, x = ttrt.Builder(), noise(32, 32)
    first, second = b.input(x.shape), b.input(x.shape)
    b.output(b.op("neg", first), b.typecast(b.typecast(second, "bfloat4_b"), "float32"))
    (wide, narrow), _ = checked(b, [x, x], [-x / 0.55, x])
    assert not wide.passed and "for float32" in str(wide)
    assert narrow.passed and "for bfloat4_b from op 1 (typecast)" in str(narrow)


def test_a_cast_inside_the_binary_sets_one_limit_that_says_why():
    case = DATA / "misleading" / "float32_max_pool"
    binary = ttrt.load(f"{case}.ttnn")
    found = ttrt.compare_ops(binary, ttrt.read_inputs(f"{case}.inputs.safetensors", binary))
    expected, _ = read_expected(f"{case}.expected.safetensors", binary.programs[0])
    (check,) = check_outputs(binary, binary.programs[0], found.outputs, expected, Limits())
    assert check.passed and found.passed
    assert check.verdict.limits == found.checks[0].verdict.limits
    assert "for bfloat16 from op 4 (typecast)" in str(check)


def test_a_files_tolerance_is_a_share_of_the_largest_value(tmp_path):
    b, x = ttrt.Builder(), torch.tensor([100.0, 1, 1, 1])
    b.output(b.op("abs", b.input(x.shape)))
    for error, passes in (0.9, True), (1.1, False):
        off = x + torch.tensor([0, error, 0, 0])
        save_file({"output_0": off}, tmp_path / "expected", {"tolerance": "0.01"})
        expected, stated = read_expected(tmp_path / "expected", b.build().programs[0])
        (check,), _ = checked(b, [x], expected, Limits().over(stated))
        assert check.passed is passes and "tolerance 0.01, from the expected file" in str(check)


def cancelling():
    """`(x + 40) - 40` in bfloat16, which keeps few of the digits of x."""
    b = ttrt.Builder()
    x, large = (b.input((16, 64), "bfloat16") for _ in range(2))
    b.output(b.op("subtract", b.op("add", x, large), large))
    return b, [noise(16, 64).bfloat16(), torch.full((16, 64), 40.0).bfloat16()]


def test_an_error_no_larger_than_the_references_own_passes():
    b, (x, large) = cancelling()
    theirs = (x + large * 1.6) - large * 1.6
    assert not checked(b, [x, large], [theirs])[0][0].passed
    (check,), _ = checked(b, [x, large], [theirs], compare=True)
    assert check.passed and "rounding explains it" in str(check)


@pytest.mark.parametrize("factor", [1, 1.4])
def test_float64_excuses_neither_a_better_reference_nor_another_function(factor):
    b, (x, large) = cancelling()
    assert not checked(b, [x, large], [x * factor], compare=True)[0][0].passed


def test_agreeing_with_float64_and_not_with_the_source_is_the_binarys_fault():
    b, x = ttrt.Builder(), noise(8, 32)
    b.output(b.op("relu", b.input(x.shape)))
    checks, found = checked(b, [x], [torch.nn.functional.gelu(x)], compare=True)
    assert diagnosis(checks, found).startswith(
        "the binary computes something other than its source"
    )
    assert diagnosis(*checked(b, [x], [x.relu()], compare=True)) is None


def test_logits_get_their_top_1_agreement():
    right = noise(10, 1000)
    wrong = right.clone()
    wrong[:3] = right[:3].flip(1)
    assert judge(wrong, right).top1 == (7, 10)
    assert "top-1 agrees in 7 of 10 rows" in str(judge(wrong, right))
    assert judge(noise(10, 768), noise(10, 768)).top1 is None


def test_a_classifiers_few_logits_are_known_by_their_weight():
    b, x, weight = ttrt.Builder(), noise(6, 32), noise(32, 3)
    b.output(b.op("matmul", b.input(x.shape), b.input(weight.shape)))
    assert checked(b, [x, weight], [x @ weight])[0][0].verdict.top1 == (6, 6)


def test_of_several_bad_devices_the_worst_is_named():
    b, x = ttrt.Builder((1, 4)), noise(8, 32)
    b.output(b.op("neg", b.input(x.shape)))
    (check,), _ = checked(b, [x], [tuple(-x * factor for factor in (1, 1.1, 3, 1.2))])
    assert check.device == 2 and check.lines()[0].startswith("output 0, device 2: ")
    assert "devices 1, 2, 3 fail" in str(check)


def test_a_constant_that_a_narrow_type_holds_exactly_loosens_no_limit():
    for value, precision in (0.5, "float32"), (0.3, "bfloat16"):
        b, x = ttrt.Builder(), noise(8, 32)
        constant = b.op("full", shape=[1], fill_value=value, dtype="bfloat16")
        b.output(b.op("multiply", b.input(x.shape), b.typecast(constant, "float32")))
        (check,), _ = checked(b, [x], [x * value])
        assert check.passed and f"for {precision}" in str(check)


def test_a_flipped_sign_is_not_called_a_change_of_scale():
    assert judge(-3 * noise(8, 32), noise(8, 32)).reason.startswith("rows are off")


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
    (check,), _ = checked(b, [x, *weights], [expected.bfloat16()])
    assert check.passed and check.verdict.metrics.error > 0.03
