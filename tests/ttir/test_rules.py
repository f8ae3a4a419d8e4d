"""TTIR ops that the installed compiler does not write, against PyTorch and numpy."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import ttrt
from support import normal
from ttir.texts import assert_gives, dims, on_mesh, one_op, results

ROWS, IMAGE = normal(2, 3, 12) * 3, normal(2, 4, 6, 5)
INTEGERS = np.int32([17, -17, 17, -17, 5, -(2**31)]), np.int32([3, 3, -3, -3, 5, 7])
FLAGS = np.array([False, False, True, True]), np.array([False, True, False, True])
BYTES = np.int8([100, -100, -1]), np.int8([100, -100, 1])
CHANNELS_FIRST = "batch_dim = 0, channel_dim = 1, height_dim = 2, width_dim = 3"


def filled(cache, tokens):
    cache = cache.clone()
    cache[1:, :, :3] = tokens
    return cache


def trained(x, scale, offset, mean, variance):
    batch_variance, batch_mean = torch.var_mean(x, (0, 1, 3), correction=0)
    y = functional.batch_norm(x.movedim(2, 1), None, None, scale, offset, True, eps=0.5)
    return [y.movedim(1, 2), mean.lerp(batch_mean, 0.25), variance.lerp(batch_variance, 0.25)]


def with_sink(query, key, value, sink):
    scores = torch.cat([query @ key.mT * 0.5, sink.expand(2, 4, 6, 1)], -1)
    return scores.softmax(-1)[..., :-1] @ value


def stepped(parameter, gradient, mean, square):
    mean, square = mean.lerp(gradient, 0.5), square.lerp(gradient**2, 0.25)
    return [parameter - 0.5 * (mean / 0.5) / ((square / 0.25).sqrt() + 1), mean, square]


CASES = [
    *((name, "", getattr(torch, name), ROWS) for name in ("square", "exp2", "trunc", "frac")),
    ("signbit", "", lambda x: x.signbit().float(), np.float32([-0.0, 0.0, -2, 3])),
    ("softsign", "", functional.softsign, ROWS),
    ("gelu", 'approximate = "tanh"', lambda x: functional.gelu(x, approximate="tanh"), ROWS),
    ("selu", "", functional.selu, ROWS),
    ("remainder", "", torch.fmod, *INTEGERS),
    ("remainder", "", torch.fmod, ROWS, normal(2, 3, 12, seed=1)),
    ("right_shift", "", torch.bitwise_right_shift, INTEGERS[0], np.int32([1] * 6)),
    ("add", "", torch.add, *BYTES),
    ("add", "", torch.add, *FLAGS),
    ("bitwise_xor", "", torch.bitwise_xor, *FLAGS),
    ("bitwise_not", "", torch.bitwise_not, FLAGS[0]),
    ("logical_right_shift", "", lambda x, n: (x.byte() >> n).char(), BYTES[0], np.int8([1, 1, 4])),
    ("typecast", "", lambda x: x.int(), np.float32([0.5, 1.5, -2.7])),
    ("typecast", "", lambda x: x.bool(), np.float32([0.5, 0, -1e-30])),
    ("typecast", "", lambda x: x.char(), np.int32([200, -129, 5])),
    ("get_dimension_size", "dimension = 2", lambda x: torch.tensor(12).int(), ROWS),
    ("sum", "keep_dim = false, dim_arg = []", lambda x: x, ROWS),
    ("mean", "keep_dim = true, dim = -2", lambda x: x.mean(1, True), ROWS),
    ("argmax", "keep_dim = true, dim_arg = [1]", lambda x: x.argmax(1, True), ROWS),
    ("reverse", f"dimensions = {dims([0, 2])}", lambda x: x.flip(0, 2), ROWS),
    ("index", "dim = 2, begin = 1, end = 9, step = 3", lambda x: x[..., 1:9:3], ROWS),
    (
        "index_select",
        "dim = -1, begin = 1, length = 2, stride = 4",
        lambda x: x[..., [1, 2, 5, 6, 9, 10]],
        ROWS,
    ),
    (
        "rearrange",
        'pattern = "b c (h w) -> w (c b) h"',
        lambda x: x.view(2, 3, 3, 4).permute(3, 1, 0, 2).reshape(4, 6, 3),
        ROWS,
    ),
    (
        "pad",
        f"padding = {dims([0, 0, 1, -1, -2, 3], 'i32')}, value = 7.0 : f32",
        lambda x: functional.pad(x, (-2, 3, 1, -1), value=7),
        ROWS,
    ),
    (
        "rms_norm",
        f"normalized_shape = {dims([12])}, operandSegmentSizes = {dims([1, 0, 1], 'i32')}",
        lambda x, bias: functional.rms_norm(x, (12,), eps=1e-5) + bias,
        *(ROWS, normal(12)),
    ),
    (
        "group_norm",
        f"num_groups = 2, channel_dim = 1, operandSegmentSizes = {dims([1, 0, 1, 1], 'i32')}",
        lambda x, weight, bias: functional.group_norm(x, 2, weight, bias, 1e-12),
        *(IMAGE, normal(4), normal(4, seed=1)),
    ),
    (
        "batch_norm_training",
        "epsilon = 0.5 : f32, dimension = 2, momentum = 0.25 : f32",
        trained,
        *(IMAGE, *(normal(6, seed=seed) for seed in range(4))),
    ),
    (
        "conv1d",
        f"stride = 2, padding = {dims([1, 2], 'i32')}, dilation = 2, groups = 1, "
        "channel_dim = 1, length_dim = 2",
        lambda x, w: functional.conv1d(functional.pad(x, (1, 2)), w, None, 2, 0, 2),
        *(ROWS, normal(4, 3, 3)),
    ),
    (
        "conv2d",
        f"stride = 1, padding = {dims([1, 0, 2, 3], 'i32')}, dilation = 1, groups = 2, "
        + CHANNELS_FIRST,
        lambda x, w, b: functional.conv2d(functional.pad(x, (0, 3, 1, 2)), w, groups=2) + b,
        *(IMAGE, normal(6, 2, 3, 2), normal(1, 6, 1, 1)),
    ),
    (
        "conv3d",
        f"stride = {dims([1, 2, 1], 'i32')}, padding = {dims([1, 0, 1], 'i32')}, groups = 1",
        lambda x, w: functional.conv3d(x.movedim(4, 1), w, None, (1, 2, 1), (1, 0, 1)).movedim(
            1, 4
        ),
        *(normal(1, 3, 6, 4, 2), normal(5, 2, 2, 3, 2)),
    ),
    (
        "conv_transpose2d",
        f"stride = 2, padding = {dims([1, 0], 'i32')}, output_padding = 1, dilation = 1, "
        f"groups = 2, {CHANNELS_FIRST}",
        lambda x, w: functional.conv_transpose2d(x, w, None, 2, (1, 0), 1, 2),
        *(IMAGE, normal(4, 3, 3, 2)),
    ),
    (
        "max_pool2d",
        "kernel_height = 2, kernel_width = 3, stride = 1, dilation = 1, padding = 1, "
        "ceil_mode = false, channel_last = 0",
        lambda x: functional.max_pool2d(x, (2, 3), 1, 1),
        IMAGE,
    ),
    (
        "upsample2d",
        f"scale_factor = {dims([2, 1], 'i32')}",
        lambda x: x.repeat_interleave(2, 1),
        IMAGE,
    ),
    ("fill_cache", "batch_offset = 1", filled, IMAGE, normal(1, 4, 3, 5)),
    (
        "scaled_dot_product_attention",
        "is_causal = false, scale = 0.5 : f32, "
        f"operandSegmentSizes = {dims([1, 1, 1, 0, 1], 'i32')}",
        with_sink,
        *(IMAGE, normal(2, 4, 7, 5), normal(2, 4, 7, 5, seed=1), normal(1, 4, 1, 1)),
    ),
    (
        "adamw",
        "lr = 0.5, beta1 = 0.5, beta2 = 0.75, beta1_pow = 0.5, beta2_pow = 0.75, epsilon = 1.0, "
        "weight_decay = 0.0",
        stepped,
        *(abs(normal(3, 4, seed=seed)) for seed in range(4)),
    ),
]


@pytest.mark.parametrize("destinations", [False, True], ids=["today", "older"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_op_gives_what_pytorch_does(case, destinations):
    name, attributes, reference, *inputs = case
    made = reference(*map(torch.from_numpy, inputs))
    expected = made if isinstance(made, list) else [made]
    assert_gives(name, attributes, inputs, expected, destinations=destinations)


def table(rows):
    return f"dense<{rows}> : tensor<{len(rows)}x{len(rows[0])}xi64>"


SHARDS = normal(4, 2, 6)
COLUMNS = table([[0, 2], [3, 1]])


@pytest.mark.parametrize(
    ("name", "attributes", "expected"),
    [
        (
            "collective_permute",
            f"source_target_pairs = {table([[0, 3], [3, 1], [2, 2]])}",
            [0 * SHARDS[0], SHARDS[3], SHARDS[2], SHARDS[0]],
        ),
        ("collective_broadcast", f"replica_groups = {COLUMNS}", SHARDS[[0, 3, 0, 3]]),
        (
            "all_to_all",
            f"split_dim = 1, concat_dim = 0, split_count = 2, replica_groups = {COLUMNS}",
            [
                np.vstack(SHARDS[group, :, start : start + 3])
                for group, start in (([0, 2], 0), ([3, 1], 3), ([0, 2], 3), ([3, 1], 0))
            ],
        ),
        (
            "all_reduce",
            "reduce_type = #ttcore.reduce_type<max>, cluster_axis = 0",
            np.maximum(SHARDS[[0, 1, 0, 1]], SHARDS[[2, 3, 2, 3]]),
        ),
        (
            "distributed_layer_norm",
            "cluster_axis = 1",
            [
                part
                for row in (SHARDS[:2], SHARDS[2:])
                for part in functional.layer_norm(torch.tensor(np.hstack(row)), (12,)).chunk(2, 1)
            ],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and " " not in value else "",
)
def test_a_collective_moves_what_numpy_does(name, attributes, expected):
    expected = np.stack(expected)
    text = on_mesh(one_op(f"ttir.{name}", attributes, [SHARDS[0]], [expected[0]]), 2, 2)
    np.testing.assert_allclose(results(text, [list(SHARDS)])[0], expected, atol=1e-5)


def constant(value, type):
    op = f'"ttir.constant"() <{{value = dense<{value}> : {type}}}> : () -> {type}'
    return f"func.func @f() -> {type} {{\n%0 = {op}\nreturn %0 : {type}\n}}"


@pytest.mark.parametrize(
    ("value", "type", "expected"),
    [
        ("[true, false]", "2xi1", [1, 0]),
        ("[-3, 9223372036854775807]", "2xi64", [-3, 2**31 - 1]),
        ("4294967295", "2xui32", [2**32 - 1] * 2),
        ("0xFF80", "2xbf16", [-np.inf] * 2),
        ("[1.0e-01, -1.0e+308]", "2xf64", [np.float32(0.1), -np.inf]),
        ("[-128, 1]", "2xi8", [-128, 1]),
        ("", "0xf32", []),
    ],
)
def test_a_constant_keeps_its_value(value, type, expected):
    assert results(constant(value, f"tensor<{type}>"), [])[0][0].tolist() == expected


def test_a_constant_that_needs_64_bits_is_refused():
    with pytest.raises(ttrt.UnsupportedError, match="4294967296 needs more"):
        results(constant("4294967296", "tensor<i64>"), [])


def test_an_op_on_quantized_types_computes_with_what_they_stand_for():
    first, second = "!quant.uniform<i8:f32:0, {0.5:1, 0.25}>", "!quant.uniform<i8:f32, 2.0:-3>"
    a, b, plain = (f"tensor<2x{element}>" for element in (first, second, "f32"))
    text = f"""func.func @f(%x: {plain}) -> ({a}, {b}, {plain}) {{
      %0 = "ttir.quantize"(%x) : ({plain}) -> {a}
      %1 = "ttir.multiply"(%0, %0) : ({a}, {a}) -> {b}
      %2 = "ttir.dequantize"(%1) : ({b}) -> {plain}
      return %0, %1, %2 : {a}, {b}, {plain}
    }}"""
    outputs = results(text, [np.float32([4.1, -100])])
    assert [each[0].tolist() for each in outputs] == [[9, -128], [5, 127], [16, 260]]
