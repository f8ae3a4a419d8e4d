import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import ttrt
from support import normal, run_op

EPSILON = 0.25  # Large enough that leaving it out would show.


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=False)


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON)


def rms_normalized(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)


@pytest.mark.parametrize("dimension", [0, 1, -1])
def test_softmax(dimension):
    x = normal(2, 3, 5)
    expected = np.exp(x) / np.exp(x).sum(dimension, keepdims=True)
    assert_close(run_op("softmax", x, dimension=dimension), expected)


def test_softmax_of_large_and_masked_scores():
    x = torch.tensor([[1024, -torch.inf, 1024]], dtype=torch.bfloat16)
    assert run_op("softmax", x, dimension=-1, numeric_stable=True).tolist() == [[0.5, 0, 0.5]]


@pytest.mark.parametrize("shape", [(64,), (1, 64), (1, 1, 2, 32)])
@pytest.mark.parametrize(
    ("name", "formula"),
    [("layer_norm", lambda x: standardized(x, -1)), ("rms_norm", rms_normalized)],
)
def test_norms_of_the_last_dimension(name, formula, shape):
    x, weight, bias = normal(2, 3, 64), normal(*shape), normal(*shape, seed=1)
    assert_close(run_op(name, x, epsilon=EPSILON), formula(x))
    assert_close(run_op(name, x, None, bias, epsilon=EPSILON), formula(x) + bias.ravel())
    expected = formula(x) * weight.ravel() + bias.ravel()
    assert_close(run_op(name, x, weight, bias, epsilon=EPSILON), expected)


def test_a_weight_must_fit_the_features():
    with pytest.raises(ttrt.Error, match="does not fit 8 features"):
        run_op("rms_norm", normal(2, 8), normal(1))


def test_dit_rms_norm_adds_its_residual_first_and_activates_last():
    x, residual, weight, bias = normal(3, 8), normal(3, 8, seed=1), normal(8), normal(8, seed=1)
    y = rms_normalized(x + residual) * weight + bias
    actual = run_op(
        "dit_rms_norm_unary_fused", x, weight, bias, residual, epsilon=EPSILON, activation="silu"
    )
    assert_close(actual, y / (1 + np.exp(-y)))


def test_group_norm():
    x, weight, bias = normal(2, 1, 5, 64), normal(1, 1, 2, 32), normal(64)
    expected = standardized(x.reshape(2, 5, 4, 16), (1, 3)).reshape(x.shape) * weight.ravel() + bias
    assert_close(
        run_op("group_norm", x, None, weight, bias, num_groups=4, epsilon=EPSILON), expected
    )


def test_group_norm_keeps_the_variance_beside_a_large_mean():
    x = normal(1, 1, 64, 8) + np.float32(1000)
    expected = standardized(x.astype(np.float64), (2, 3))
    assert_allclose(run_op("group_norm", x, num_groups=1, epsilon=EPSILON), expected, atol=1e-3)


def test_groups_must_divide_the_channels():
    with pytest.raises(ttrt.Error, match="6 channels do not split into 4 groups"):
        run_op("group_norm", normal(1, 1, 2, 6), num_groups=4)


def batch_norm_operands():
    mean, root, weight, bias = (normal(1, 3, 1, 1, seed=seed) for seed in range(4))
    return normal(2, 3, 4, 5), mean, root**2, weight, bias


def test_batch_norm_inference():
    x, mean, variance, weight, bias = operands = batch_norm_operands()
    expected = (x - mean) / np.sqrt(variance + EPSILON) * weight + bias
    assert_close(run_op("batch_norm_inference", *operands, epsilon=EPSILON), expected)


def test_batch_norm_training_updates_its_statistics_and_not_the_callers():
    x, mean, variance, weight, bias = operands = batch_norm_operands()
    y, new_mean, new_variance = run_op(
        "batch_norm_training", *operands, epsilon=EPSILON, momentum=0.25, updates=(1, 2)
    )
    axes = (0, 2, 3)
    assert_close(y, standardized(x, axes) * weight + bias)
    assert_close(new_mean, 0.75 * mean + 0.25 * x.mean(axes, keepdims=True))
    assert_close(new_variance, 0.75 * variance + 0.25 * x.var(axes, keepdims=True))


@pytest.mark.parametrize(("axis", "groups"), [(0, [[0, 2], [1, 3]]), (1, [[0, 1], [2, 3]])])
def test_distributed_rms_norm_spans_its_axis(axis, groups):
    xs = [normal(1, 1, 3, 64, seed=device) * (device + 1) for device in range(4)]
    weights = [normal(2, 32, seed=device) for device in range(4)]
    residual, scratch = normal(1, 1, 3, 64, seed=9), normal(1, 1, 32, 32)
    actual = run_op(
        "distributed_rms_norm",
        *(xs, weights, residual, scratch),
        cluster_axis=axis,
        epsilon=EPSILON,
        mesh_shape=(2, 2),
    )
    for group in groups:
        whole = rms_normalized(np.concatenate([xs[device] + residual for device in group], -1))
        for device, part in zip(group, np.split(whole, 2, -1), strict=True):
            assert_close(actual[device], part * weights[device].ravel())


@pytest.mark.parametrize(
    ("name", "width", "columns"),
    [("rms_norm_pre_all_gather", 32, {0: 29}), ("layer_norm_pre_all_gather", 64, {0: 29, 32: 9})],
)
def test_partial_statistics_are_sums_in_the_first_column_of_a_tile(name, width, columns):
    x = np.array([[1, 2, 3]], np.float32)
    stats = run_op(name, x, np.ones_like(x), out=(1, width))
    assert stats.tolist() == [[columns.get(column, 0) for column in range(width)]]


def test_layer_norm_from_gathered_statistics():
    x, weight, bias = normal(2, 3, 24) + 1, normal(8), normal(8, seed=1)
    parts = np.split(x, 3, -1)
    stats = [run_op("layer_norm_pre_all_gather", part, out=(2, 3, 64)) for part in parts]
    gathered = np.concatenate(stats, -1)
    actual = run_op("layer_norm_post_all_gather", parts[1], gathered, weight, bias, epsilon=EPSILON)
    assert_close(actual, standardized(x, -1)[..., 8:16] * weight + bias)
