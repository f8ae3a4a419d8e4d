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
from ttrt.compare import loops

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
    assert re.search(
        r"limits: row error \S+, for bfloat16", str(judge(X * 1.01, X, dtype="bfloat16"))
    )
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
        named = {k: float(v) for k, v in re.findall(r"--(atol|pcc) (\S+)", verdict.failure)}
        assert judge(actual, expected, Limits(**vars(limits) | named))


def test_shapes_must_be_equal_and_limits_sane():
    with pytest.raises(ttrt.Error, match=r"the shape is \[64\], and \[64, 64\] was expected"):
        judge(X[0], X)
    with pytest.raises(ttrt.Error, match="atol must be a finite number"):
        Limits(atol=math.nan)


@pytest.mark.parametrize("limits", [Limits(), Limits(rtol=1e-3)])
def test_compiled_loops_agree_with_interpreted_ones(limits, monkeypatch):
    expected = SPECIAL[:12].masked_fill(torch.arange(64) > 50, -1e9)
    actual = expected + 0.01 * X[12:24]
    verdicts = []
    for budget in (math.inf, 0):
        monkeypatch.setattr(loops, "run", loops.Runner(budget))
        verdicts.append(judge(actual, expected, limits))
    interpreted, compiled = verdicts
    assert not compiled and str(compiled) == str(interpreted)
    assert compiled.severity == pytest.approx(interpreted.severity)


@pytest.mark.parametrize("row", [0, 299])
def test_threads_that_share_the_rows_each_find_a_fault(row, monkeypatch):
    monkeypatch.setattr(loops, "run", loops.Runner(0))
    expected = torch.randn(300, 500, generator=torch.Generator().manual_seed(0))
    actual = expected.clone()
    actual[row, 7] += 3
    verdict = judge(actual, expected)
    assert not verdict and verdict.element.position == (row, 7)
    assert verdict.metrics.differing == 1 and verdict.metrics.max_abs == pytest.approx(3)
    assert verdict.metrics.pcc == pytest.approx(
        torch.corrcoef(torch.stack([actual, expected]).double().flatten(1))[0, 1].item(), abs=1e-12
    )
