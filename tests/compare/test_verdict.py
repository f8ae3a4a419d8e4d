"""The one verdict, on the cases where correlation alone has misled."""

import math
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ttrt
from support import normal
from ttrt import Limits, judge

X = torch.from_numpy(normal(64, 64))


def with_element(values, value, at=(3, 5)):
    changed = values.clone()
    changed[at] = value
    return changed


SPECIAL = with_element(with_element(X, math.nan), -math.inf, (0, 0))
ROWS = {
    "noise for a constant": (torch.full_like(X, 3), X, False),
    "a constant for noise": (X, torch.full_like(X, 3), False),
    "noise around a constant": (torch.full_like(X, 3), X + 3, False),
    "doubled": (X, 2 * X, False),
    "offset": (X, X + 5, False),
    "tiny and doubled": (X * 1e-20, X * 2e-20, False),
    "one element, the same": (torch.tensor([2.0]), torch.tensor([2.0]), True),
    "one element, another": (torch.tensor([2.0]), torch.tensor([3.0]), False),
    "a scalar zero": (torch.tensor(0.0), torch.tensor(0.0), True),
    "something for zeros": (torch.zeros_like(X), X * 1e-6, False),
    "one NaN": (X, with_element(X, math.nan), False),
    "one Inf": (X, with_element(X, math.inf), False),
    "NaN and Inf in the same places": (SPECIAL, SPECIAL.clone(), True),
    "all NaN": (X * math.nan, X * math.nan, False),
    "NaN elsewhere": (SPECIAL, SPECIAL.T, False),
    "Inf of the other sign": (SPECIAL, with_element(SPECIAL, math.inf, (0, 0)), False),
    "an error beside an Inf": (SPECIAL, with_element(SPECIAL, 9, (9, 9)), False),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("row", ROWS)
def test_verdicts_that_misled(row, dtype):
    expected, actual, passes = ROWS[row]
    verdict = judge(actual.to(dtype), expected.to(dtype))
    assert verdict.passed is passes
    assert not math.isnan(verdict.metrics.pcc)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_nearly_constant_tensor_passes_within_one_rounding_step(dtype):
    step = torch.finfo(dtype).eps
    verdict = judge((1 + step * (X.T > 0)).to(dtype), (1 + step * (X > 0)).to(dtype))
    assert verdict.passed and verdict.metrics.pcc < 0.1


def test_comparing_nothing_is_not_a_pass():
    assert not ttrt.compare_ops(ttrt.Builder().build(), []).passed


def test_figures_agree_with_numpy():
    expected = normal(300, 200).astype(np.float64)
    actual = expected + 0.1 * normal(300, 200, seed=1)
    found, errors = judge(actual, expected).metrics, np.abs(actual - expected)
    assert found.pcc == pytest.approx(np.corrcoef(actual.ravel(), expected.ravel())[0, 1])
    assert found.max_abs == pytest.approx(errors.max())
    assert found.max_rel == pytest.approx((errors / np.abs(expected)).max())
    assert found.worst.position == np.unravel_index(errors.argmax(), errors.shape)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.uint16, np.uint8])
def test_integers_must_be_equal_whatever_the_limits(dtype):
    expected = np.full(4, np.iinfo(dtype).max, dtype)
    actual = expected - np.array([0, 0, 1, 0], dtype)
    assert judge(expected.copy(), expected)
    assert "1 of 4 integers differ" in judge(actual, expected, Limits(atol=10)).failure


def test_default_limits_follow_the_dtype_and_are_printed():
    assert not judge(X * 1.01, X)
    assert "limits: the rule for bfloat16" in str(judge(X * 1.01, X, dtype="bfloat16"))
    assert judge((X * 1.01).bfloat16(), X)


@given(
    st.floats(-3, 1),
    st.floats(-20, 20),
    st.sampled_from([Limits(), Limits(pcc=0.99999), Limits(rtol=1e-4), Limits(0.9999, 0, 0)]),
)
def test_the_limits_that_a_failure_names_do_pass(noise, magnitude, limits):
    expected = X * 10**magnitude
    actual = expected + X.T * 10 ** (magnitude + noise)
    if not (verdict := judge(actual, expected, limits)):
        named = {k: float(v) for k, v in re.findall(r"--(atol|pcc) ([^\s;]+)", verdict.failure)}
        assert judge(actual, expected, Limits(**vars(limits) | named))


def test_shapes_must_be_equal_and_limits_sane():
    with pytest.raises(ttrt.Error, match=r"the shape is \[64\], and \[64, 64\] was expected"):
        judge(X[0], X)
    with pytest.raises(ttrt.Error, match="atol must be a finite number"):
        Limits(atol=math.nan)
