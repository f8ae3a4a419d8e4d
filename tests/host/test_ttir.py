"""TTIR host functions that JAX does not lead to, against PyTorch, and faulty ones."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch.nn import functional

import ttrt
from support import normal
from ttir.texts import one_op


def channels_last(function):
    def on_images(x, *others):
        made = function(x.permute(0, 3, 1, 2), *others)
        return [y.permute(0, 2, 3, 1) for y in (made if isinstance(made, tuple) else [made])]

    return on_images


def split_heads(x):
    query, key, value = (part.unflatten(2, (2, -1)).transpose(1, 2) for part in x.chunk(3, 2))
    return [query, key.mT, value]


IMAGE, ROWS = normal(2, 6, 5, 4), normal(2, 3, 12)
WINDOW = "kernel = array<i32: 3, 2>, stride = 2, dilation = 1, padding = array<i32: 1, 0>"
CASES = [
    ("embedding", "", lambda i, table: table[i], np.array([[2, 0]], np.int32), normal(3, 4)),
    ("squeeze", "dim = 1 : si32", lambda x: x[:, 0], normal(2, 1, 3)),
    ("transpose", "dim0 = -1 : si32, dim1 = 0 : si32", lambda x: x.transpose(0, 2), ROWS),
    ("repeat", "repeat_dimensions = array<i64: 2, 1, 3>", lambda x: x.repeat(2, 1, 3), ROWS),
    ("leaky_relu", "parameter = 0.25 : f32", lambda x: functional.leaky_relu(x, 0.25), ROWS),
    ("prod", "keep_dim = true, dim_arg = [0, 1]", lambda x: x.prod(0, True).prod(1, True), ROWS),
    ("argmax", "keep_dim = false", lambda x: x.argmax(), ROWS),
    ("reduce_or", "keep_dim = false, dim_arg = [1]", lambda x: x.any(1).float(), ROWS.round()),
    ("reduce_and", "keep_dim = false, dim_arg = [1]", lambda x: x.all(1).float(), ROWS.round()),
    ("typecast", "", lambda x: x.round().int(), np.array([0.5, 1.5, -2.7], np.float32)),
    ("concatenate_heads", "", lambda x: x.transpose(1, 2).flatten(2), IMAGE),
    ("global_avg_pool2d", "", lambda x: x.mean((1, 2), True), IMAGE),
    (
        "split_query_key_value_and_split_heads",
        "num_heads = 2 : ui32, transpose_key = true",
        split_heads,
        ROWS,
    ),
    (
        "layer_norm",
        "normalized_shape = array<i64: 3, 12>, operandSegmentSizes = array<i32: 1, 0, 1>",
        lambda x, bias: functional.layer_norm(x, (3, 12), None, bias),
        *(ROWS, normal(3, 12)),
    ),
    (
        "dot_general",
        "batch_dims_lhs = array<i64: 1>, contract_dims_lhs = array<i64: 2>, "
        "batch_dims_rhs = array<i64: 2>, contract_dims_rhs = array<i64: 0>",
        lambda a, b: torch.einsum("ibk,kjb->bij", a, b),
        *(ROWS, normal(12, 5, 3)),
    ),
    (
        "conv2d",
        "stride = 2 : i32, padding = array<i32: 1, 0>, dilation = 1 : i32, groups = 2 : i32",
        channels_last(lambda x, w, b: functional.conv2d(x, w, b.flatten(), 2, (1, 0), groups=2)),
        *(IMAGE, normal(6, 2, 3, 2), normal(1, 1, 1, 6)),
    ),
    (
        "max_pool2d_with_indices",
        f"{WINDOW}, ceil_mode = true",
        channels_last(lambda x: functional.max_pool2d(x, (3, 2), 2, (1, 0), 1, True, True)),
        IMAGE,
    ),
    (
        "avg_pool2d",
        f"{WINDOW}, ceil_mode = false, count_include_pad = false",
        channels_last(lambda x: functional.avg_pool2d(x, (3, 2), 2, (1, 0), False, False)),
        IMAGE,
    ),
    (
        "avg_pool2d",
        f"{WINDOW}, ceil_mode = false, divisor_override = 1 : i32",
        channels_last(lambda x: functional.avg_pool2d(x, (3, 2), 2, (1, 0), divisor_override=1)),
        IMAGE,
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_op_gives_what_pytorch_does(hosting, case):
    name, attributes, reference, *inputs = case
    made = reference(*map(torch.from_numpy, inputs))
    expected = [
        (y if y.is_floating_point() else y.int()).numpy()
        for y in (made if isinstance(made, list) else [made])
    ]
    binary = hosting(one_op(f"ttir.{name}", attributes, inputs, expected), inputs, expected)
    for output, wanted in zip(ttrt.open_mesh().submit(binary, inputs), expected, strict=True):
        assert_allclose(output.to_torch(), wanted, 1e-5, 1e-6)


def test_it_runs_on_each_device_and_not_with_the_chips_arithmetic(hosting):
    x, y = normal(32, 32), normal(32, 32, seed=1)
    binary = hosting(one_op("ttir.matmul", "", [x, y], [x]), [x, y], [x], mesh_shape=(1, 2))
    (product,) = ttrt.open_mesh((1, 2), arithmetic="chip").submit(binary, [x, [y, -y]])
    assert_allclose(product.shards(), [x @ y, -x @ y], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "attributes", "result", "message"),
    [
        ("ttir.novel", "", ROWS, r"\(ttir.novel\) on line 3, .*does not know this op"),
        ("stablehlo.abs", "", ROWS, r"\(stablehlo.abs\) .*does not know this op"),
        ("ttir.abs", "saturate = true", ROWS, "does not know its attribute saturate"),
        ("ttir.softmax", "", ROWS, "it lacks the attribute dimension"),
        ("ttir.abs", "", IMAGE, r"its result has shape \[2, 3, 12\]"),
        ("ttir.typecast", "", ROWS.astype(np.int32), r"it has int32.* where the call has float32"),
    ],
)
def test_what_cannot_run_is_refused(hosting, name, attributes, result, message):
    binary = hosting(one_op(name, attributes, [ROWS], [result]), [ROWS], [ROWS])
    with pytest.raises(ttrt.UnsupportedError, match=message):
        ttrt.open_mesh().submit(binary, [ROWS])


def test_intermediate_tensors_are_bounded(hosting):
    huge, one = "tensor<1000000x1000000xf32>", "tensor<f32>"
    function = f"""func.func @f() -> {one} {{
      %0 = "ttir.ones"() <{{shape = array<i32: 1000000, 1000000>}}> : () -> {huge}
      %1 = "ttir.sum"(%0) <{{keep_dim = false}}> : ({huge}) -> {one}
      return %1 : {one}
    }}"""
    with pytest.raises(ttrt.OutOfMemoryError, match="allocates past the limit"):
        ttrt.open_mesh().submit(hosting(function, [], [normal()]), [])
