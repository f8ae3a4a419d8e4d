import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ttrt
from support import normal, run_op, submit
from ttrt.builder import tensor_type
from ttrt.ir.types import MemoryConfig

SPLIT = "split_query_key_value_and_split_heads"


def picked(fused, heads, axis):
    """Heads of width 2, by their place among the features."""
    return np.stack([fused[..., 2 * head : 2 * head + 2] for head in heads], axis)


def types_of(arrays):
    return [tensor_type(array.shape) for array in arrays]


def assert_all_equal(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("name", "shape"), [("concatenate_heads", (2, 5, 12)), ("nlp_concat_heads", (2, 1, 5, 12))]
)
def test_heads_are_laid_side_by_side(name, shape):
    x = normal(2, 3, 5, 4)
    expected = np.concatenate([x[:, 0], x[:, 1], x[:, 2]], -1)
    assert_array_equal(run_op(name, x, out=shape), expected.reshape(shape))


@pytest.mark.parametrize("rows", [5, 32])
def test_decode_drops_padding_heads_and_may_pad_users(rows):
    x = normal(1, 5, 32, 4)
    out = run_op("nlp_concat_heads_decode", x, num_heads=2, out=(1, 1, rows, 8))
    assert_array_equal(out[0, 0, :5], np.hstack([x[0, :, 0], x[0, :, 1]]))


def test_split_can_transpose_the_keys():
    x = normal(2, 5, 12)
    q, k, v = (picked(x, heads, 1) for heads in ([0, 1], [2, 3], [4, 5]))
    expected = q, k.swapaxes(2, 3), v
    out = run_op(SPLIT, x, num_heads=2, transpose_key=True, out=types_of(expected))
    assert_all_equal(out, expected)


@pytest.mark.parametrize("separate", [False, True])
def test_split_with_fewer_key_heads(separate):
    x = normal(2, 5, 16)
    expected = [picked(x, heads, 1) for heads in ([0, 1, 2, 3], [4, 5], [6, 7])]
    operands = np.split(x, 2, -1) if separate else [x]
    out = run_op(SPLIT, *operands, num_heads=4, num_kv_heads=2, out=types_of(expected))
    assert_all_equal(out, expected)


def test_a_sharded_input_has_its_heads_interleaved():
    x, b = normal(1, 32, 16), ttrt.Builder()
    expected = [picked(x, heads, 1) for heads in ([0, 1, 4, 5], [2, 6], [3, 7])]
    fused = b.input(x.shape, place=MemoryConfig("l1", "block_sharded", (32, 32), 1))
    b.output(*b.add(SPLIT, fused, num_heads=4, num_kv_heads=2, out=types_of(expected)))
    assert_all_equal([out.to_torch().numpy() for out in submit(b, x)], expected)


def test_features_must_divide_into_heads():
    with pytest.raises(ttrt.Error, match="13 features do not split"):
        run_op(SPLIT, normal(1, 5, 13), num_heads=2, out=[tensor_type((1, 2, 5, 2))] * 3)


@pytest.mark.parametrize(
    ("fields", "users"),
    [({}, slice(0, 6)), ({"batch_offset": np.array([4], np.int32), "slice_size": 2}, slice(4, 6))],
)
def test_decode_split(fields, users):
    x = normal(1, 1, 6, 8)
    expected = [picked(x[0, :, users], heads, 2) for heads in ([0, 1], [2], [3])]
    fields = fields | {"num_heads": 2, "num_kv_heads": 1, "out": types_of(expected)}
    assert_all_equal(run_op("nlp_create_qkv_heads_decode", x, **fields), expected)


def test_a_slice_must_lie_inside_the_batch():
    operands = normal(1, 1, 6, 6), np.array([5], np.int32)
    fields = {"num_heads": 1, "slice_size": 2, "out": [tensor_type((1, 2, 1, 2))] * 3}
    with pytest.raises(ttrt.Error, match=r"index 5 .* offsets"):
        run_op("nlp_create_qkv_heads_decode", *operands, **fields)
