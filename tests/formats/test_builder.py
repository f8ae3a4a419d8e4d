"""The builder's types, debug text and locations."""

import inspect

import numpy as np
import pytest
import torch

import ttrt
from formats.editing import as_data, foreign, relu
from support import normal
from ttrt.builder import tensor_type


@pytest.mark.parametrize(
    ("name", "shapes", "fields", "in_numpy"),
    [
        ("add", [(4, 1, 3), (5, 1)], {}, np.add),
        ("multiply", [(0, 3), (1, 3)], {}, np.multiply),
        ("where", [(2, 1), (1, 3), ()], {}, np.where),
        ("matmul", [(7, 1, 2, 3), (5, 3, 4)], {}, np.matmul),
        ("matmul", [(3,), (5, 3, 4)], {}, np.matmul),
        ("matmul", [(2, 3), (4, 3)], {"transpose_b": True}, lambda a, b: a @ b.T),
        ("reshape", [(4, 6)], {"shape": [-1, 3]}, lambda x: x.reshape(-1, 3)),
        ("permute", [(2, 3, 4)], {"permutation": [2, 0, 1]}, lambda x: x.transpose(2, 0, 1)),
        ("concat", [(2, 3), (2, 5)], {"dim": -1}, lambda *x: np.concatenate(x, -1)),
        ("repeat", [(2, 3)], {"repeat_dims": [4, 2]}, lambda x: np.tile(x, (4, 2))),
        ("pad", [(2, 3)], {"padding": [1, 0, 2, 3]}, lambda x: np.pad(x, [(1, 0), (2, 3)])),
        ("slice_static", [(9,)], {"begins": [1], "ends": [8], "step": [3]}, lambda x: x[1:8:3]),
        ("sum", [(2, 3, 4)], {"dim_arg": [0, -1]}, lambda x: x.sum((0, -1))),
        ("max", [(2, 3)], {"keep_dim": True}, lambda x: x.max(keepdims=True)),
        ("arange", [], {"start": 1, "end": 8, "step": 3}, lambda: np.arange(1, 8, 3)),
    ],
)
def test_shapes_are_inferred_as_in_numpy(name, shapes, fields, in_numpy):
    b = ttrt.Builder()
    result = b.op(name, *map(b.input, shapes), **fields)
    assert result.shape == in_numpy(*map(np.zeros, shapes)).shape
    assert ttrt.load(foreign(as_data(b))).unsupported_ops() == []  # Its text agrees, too.


def test_a_result_is_stored_like_its_operand_unless_told_otherwise():
    b = ttrt.Builder()
    x, mask = b.input((32, 32), "int32", "row_major", "l1"), b.input((32, 32), "bfloat16")
    results = [
        b.op("neg", x),
        b.op("neg", x, dtype="uint8", layout="tile", place="dram"),
        b.op("where", mask, x, x),
        b.op("argmax", x, dim=0),
        b.typecast(x, "bfloat8_b"),
        b.from_device(x),
        b.embedding(x, mask),
        *b.add("topk", mask, k=2, dim=-1),
    ]
    assert [str(result.type) for result in results] == [
        "int32[32, 32] row_major l1",
        "uint8[32, 32] tile dram",
        "int32[32, 32] row_major l1",
        "uint32[32] row_major l1",
        "bfloat8_b[32, 32] tile l1",
        "int32[32, 32] row_major host",
        "bfloat16[32, 32, 32] tile l1",
        "bfloat16[32, 2] tile dram",
        "uint32[32, 2] tile dram",
    ]


@pytest.mark.parametrize(
    "place",
    [
        *("host", "dram", "l1"),
        ttrt.MemoryConfig("l1", "height_sharded", (32, 64), 11),
        ttrt.MemoryConfig("dram", "nd_sharded", (1, 32, 32), 12),
    ],
    ids=str,
)
def test_types_survive_the_file(place):
    b = ttrt.Builder((2, 4))
    b.input((11, 32, 64), "bfloat4_b", place=place)
    binary = b.build()
    assert binary.programs[0].inputs[0].type == tensor_type((11, 32, 64), "bfloat4_b", place=place)
    assert binary.mesh_shape == (2, 4)


def test_an_op_carries_its_text_and_the_line_that_added_it():
    b = ttrt.Builder()
    x = b.input((2, 3), "bfloat16", "row_major", "host")
    y, line = b.reshape(x, (6,)), inspect.currentframe().f_lineno
    b.op("neg", y, location='layer "1"')
    first, second = b.build().programs[0].ops
    assert first.text.startswith('%2 = "ttnn.reshape"(%arg0) <{shape = [6]}> : (tensor<2x3xbf16, ')
    assert first.text.endswith(f'<system_memory>>>>) loc("test_builder.py:{line}")')
    assert second.location == r'loc("layer \221\22")'


def test_calls_and_traces_have_text_that_recovery_accepts():
    b = ttrt.Builder()
    f = b.function("negate")
    f.output(f.op("neg", f.input((2, 3))))
    b.output(*b.trace(f, *b.load_cached(f, *b.call(f, b.input((2, 3))))))
    (output,) = ttrt.open_mesh().submit(ttrt.load(foreign(as_data(b))), [normal(2, 3)])
    np.testing.assert_array_equal(output.to_torch(), -normal(2, 3))


def test_an_integer_attribute_does_not_pass_through_float():
    b = ttrt.Builder()
    b.output(b.op("full", shape=[1], fill_value=2**24 + 1, dtype="int32"))
    assert ttrt.open_mesh().submit(b.build())[0].to_torch() == torch.tensor([2**24 + 1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.op("rleu", x), "no op 'rleu'"),
        (lambda b, x: b.op("softmax", x, dim=1), "no field 'dim', only input, dimension"),
        (lambda b, x: b.op("relu", x, x), "takes 1 operands, not 2"),
        (lambda b, x: b.op("add", x, b.input((4,))), r"test_builder.py.*do not broadcast"),
        (lambda b, x: b.op("add", x, 1.0), "an operand must be a tensor"),
        (lambda b, x: b.op("matmul", x, x), r"cannot multiply \[2, 3\] by \[2, 3\]"),
        (lambda b, x: b.op("topk", x, k=1, dim=0), "has 2 results; use add"),
        (lambda b, x: b.op("softmax", x, dimension="last"), "dimension cannot be 'last'"),
        (lambda b, x: b.output([x]), "an output must be a tensor"),
        (lambda b, x: b.distribute(x, [0]), "a dimension or None for each of the 2 mesh axes"),
        (lambda b, x: b.aggregate(x, [None, 2]), "dimension 2 is out of range"),
        (lambda b, x: b.input((2,), "float64"), "choose from float32"),
        (lambda b, x: b.input((2.5,)), "sequence of integers"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    b = ttrt.Builder()
    with pytest.raises(ttrt.Error, match=message):
        mistake(b, b.input((2, 3)))
        b.build()


def test_only_a_valid_binary_is_saved(tmp_path):
    path, b = tmp_path / "new folder" / "relu.ttnn", relu()
    b.save(path)
    saved = path.read_bytes()
    b.constant(b"too short", (4,))
    with pytest.raises(ttrt.Error):
        b.save(path)
    assert path.read_bytes() == saved == relu().to_bytes()
