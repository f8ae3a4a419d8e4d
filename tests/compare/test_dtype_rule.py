"""The rule that `judge` has, with no program to run."""

import math

import pytest
import torch

from support import normal
from ttrt import judge

DTYPES = [torch.float32, torch.bfloat16]


def noise(*shape, seed=0):
    return torch.from_numpy(normal(*shape, seed=seed))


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

    assert not judge(masked(-1e4), masked(-1e9))


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_offset_hides_no_change_of_spread(dtype):
    offsets, spread = -100 + 10 * noise(16, 1), 3 * noise(16, 1000)
    assert judge((offsets + spread).to(dtype), (offsets + spread).double())
    assert not judge((offsets + 0.7 * spread).to(dtype), (offsets + spread).to(dtype))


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


def test_logits_get_their_top_1_agreement():
    right = noise(10, 1000)
    wrong = right.clone()
    wrong[:3] = right[:3].flip(1)
    assert judge(wrong, right).top1 == (7, 10)
    assert "top-1 agrees in 7 of 10 rows" in str(judge(wrong, right))
    assert judge(noise(10, 768), noise(10, 768)).top1 is None


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_small_column_is_judged_on_its_own_scale(dtype):
    right = 300 * noise(64, 32)
    right[:, 4] = torch.linspace(0.1, 1, 64)
    wrong = right * torch.where(torch.arange(32) == 4, -1, 1)
    assert judge(right.to(dtype), right) and not judge(wrong.to(dtype), right)


def test_shifts_that_cancel_from_row_to_row_fail():
    right, shifts = noise(32, 256), 0.1 * (-1) ** torch.arange(32)[:, None]
    assert not judge((right + shifts).bfloat16(), right.bfloat16())


def test_a_softmax_with_one_rows_top_two_swapped_fails():
    right = noise(32, 64).softmax(-1).bfloat16()
    wrong = right.clone()
    wrong[5, :2], right[5, :2] = torch.tensor([0.151, 0.065]), torch.tensor([0.065, 0.151])
    assert judge(wrong, right).element.position[0] == 5


def test_a_tensor_of_masks_is_judged_though_their_sum_overflows():
    masks = torch.full((8, 64), torch.finfo(torch.float32).min)
    assert judge(masks * (1 - 2**-23), masks)
    assert not judge(masks.where(torch.arange(64) > 0, -masks), masks)


def test_rounding_may_wake_a_relu_in_a_row_of_zeros():
    values = torch.randn(64, 28, generator=torch.Generator().manual_seed(0)).relu().bfloat16()
    values[5] = 0
    woken = values.clone()
    woken[5, 3] = 0.005
    assert judge(woken, values)
    woken[5, 3] = 1
    assert not judge(woken, values)
