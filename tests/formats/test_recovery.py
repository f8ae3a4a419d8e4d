"""A binary of an unknown schema runs or is refused. It is never misread."""

from unittest.mock import patch

import numpy as np
import pytest

import ttrt
from formats.editing import as_data, foreign, load_data, operations, run
from support import normal
from ttrt.formats.loader import UPSTREAM_COMMIT
from ttrt.formats.mlir.op_text import StatedType, parse_op
from ttrt.formats.ttnn.json_form import plain
from ttrt.formats.ttnn.schemas import binary_schema

X, Y = normal(2, 3), normal(2, 3, seed=1)


@pytest.fixture
def data():
    """transpose(x - y) with the ops at 0 and 1, through a call at 2."""
    b = ttrt.Builder()
    identity, _ = b.function("identity"), b.function("other")
    identity.output(identity.input((3, 2)))
    difference = b.op("subtract", b.input((2, 3)), b.input((2, 3)))
    b.output(*b.call(identity, b.op("transpose", difference, dim0=0, dim1=1)))
    return as_data(b)


def test_ops_are_identified_by_their_text_and_not_by_any_number(data):
    operations(data)[0]["type"]["type"] = "Multiply"
    binary = ttrt.load(foreign(data))
    assert "another schema (0123abcd)" in binary.notice
    np.testing.assert_array_equal(run(binary, X, Y).to_torch(), (X - Y).T)


def test_our_own_binaries_and_those_of_our_commit_need_no_text(data):
    for operation in operations(data):
        del operation["debug_info"]
    assert load_data(data).notice is None
    assert ttrt.load(foreign(data, commit=UPSTREAM_COMMIT + "0" * 28)).notice is None
    with pytest.raises(ttrt.Error, match=r"no debug text.*--schema .* of its compiler"):
        ttrt.load(foreign(data))


def swap_operands(op):
    op["type"] |= {"lhs": op["type"]["rhs"], "rhs": op["type"]["lhs"]}


def retext(old, new):
    return lambda op: op.update(debug_info=op["debug_info"].replace(old, new))


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, swap_operands, "operand 0, .* is not the %arg0 of its text"),
        (0, lambda op: op["type"].pop("rhs"), "1 operands, but its text has 2"),
        (0, lambda op: op["type"].pop("out"), "0 results, but its text has 1"),
        (0, retext("2x3x", "3x2x"), "is not the %arg0"),
        (0, retext("f32", "bf16"), "is not the %arg0"),
        (0, retext("dram", "system_memory"), "is not the %arg0"),
        (0, retext("!ttcore.tile<32x32, f32>", "f32"), "is not the %arg0"),
        (0, retext(" : (", " ("), "not an MLIR op"),
        (0, retext("%arg1", ""), "a type for each value"),
        (1, retext("dim1 = 1", "dim1 = 0"), "its dim1 reads as 1, but its text says 0"),
        (1, retext("dim1 = 1", "dim1 = [[1]]"), "its dim1 reads as 1"),
        (1, retext("dim1 = 1", "dim1 = " + "[" * 5000 + "]" * 5000), "nests too deep"),
        (2, lambda op: op["type"].update(program_id=2), "is 2, but its text calls identity"),
    ],
)
def test_what_disagrees_with_the_text_is_refused(data, index, change, message):
    change(operations(data)[index])
    with pytest.raises(ttrt.Error, match=rf"op {index} .*{message}.*--schema .* at abc123$"):
        ttrt.load(foreign(data, commit="abc123"))


@pytest.mark.parametrize("value", ["f32", '"x"', "1", "[1]", "<a = 1>"])
def test_text_cannot_confuse_bytes_or_tensors_with_attributes(value):
    b = ttrt.Builder()
    b.output(b.op("relu", b.constant(bytes(4), (1,))))
    for index in (0, 1):
        data = as_data(b)
        op = operations(data)[index]
        head, _, types = op["debug_info"].partition(" : (")
        op["debug_info"] = f"{head.partition(')')[0]}) <{{input = {value}}}> : ({types}"
        with pytest.raises(ttrt.Error, match="its input reads as"):
            ttrt.load(foreign(data))


def test_an_unknown_op_loads_so_that_it_can_be_listed_but_does_not_run(data):
    retext("ttnn.subtract", "ttnn.novel")(operations(data)[0])
    binary = ttrt.load(foreign(data, commit="abc123"))
    assert [op.name for op in binary.unsupported_ops()] == ["novel"]
    with pytest.raises(ttrt.UnsupportedError, match=r"\(novel\).*--schema .* at abc123"):
        run(binary, X, Y)


def test_an_unknown_attribute_is_not_ignored_even_by_way_of_json(data):
    retext("dim1 = 1", "dim1 = 1, conjugate = true")(operations(data)[1])
    binary = ttrt.load(foreign(data))
    with pytest.raises(ttrt.UnsupportedError, match="its attribute conjugate"):
        run(binary, X, Y)
    with pytest.raises(ttrt.Error, match=r"op 1 .* has no body"):
        load_data(plain(binary.record))


def test_fused_activations_are_read_where_later_compilers_put_them(data):
    table = binary_schema().tables["EltwiseBinaryOp"]
    slots = {"activations": 5, "input_tensor_a_activations": 6, "input_tensor_b_activations": 7}
    moved = {name: table.fields[name]._replace(slot=n) for name, n in (slots | {"out": 8}).items()}
    op = operations(data)[0]
    op["type"] |= {"activations": [{"op_type": 999}], "input_tensor_b_activations": []}
    retext(") : (", ") <{activations = [#ttnn.unary_with_param<op_type = relu>]}> : (")(op)
    with patch.dict(table.fields, moved):
        written = foreign(data)

    binary = ttrt.load(written)
    for each in (binary, load_data(plain(binary.record))):
        np.testing.assert_array_equal(run(each, X, Y).to_torch(), (X - Y).clip(0).T)


def test_the_text_of_an_op_is_taken_apart():
    tiled = "memref<1x1x!ttcore.tile<32x32, bf16>, #ttnn.buffer_type<dram>>"
    text = parse_op(
        '%a:2 = "ttnn.sort"(%7#1, %device) <{dim = -1 : si8}> {stable} : '
        f"(tensor<2x5xbf16, #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), {tiled}>>, !ttnn.device) "
        '-> (tensor<2x5xbf16>, tensor<ui16>) loc("f : (x)")'
    )
    assert (text.name, text.attributes) == ("sort", {"dim": -1, "stable": True})
    assert text.operands == [("%7#1", StatedType((2, 5), "bfloat16", "tile", True))]
    assert [(name, type.shape) for name, type in text.results] == [("%a#0", (2, 5)), ("%a#1", ())]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("false", False),
        ("2.500000e-01 : f32", 0.25),
        ("0xFF800000 : f32", float("-inf")),
        ("0x3F80 : bf16", 1.0),
        ("0x3FF8000000000000 : f64", 1.5),
        ('"a, b"', "a, b"),
        ("[1 : i32, 2 : i32]", [1, 2]),
        ("[3 : i64]", [3]),
        ("array<i32: 0, 1>", [0, 1]),
        ("array<i32>", []),
        ("#ttnn.shape<3x4>", [3, 4]),
        ("#ttnn<mesh_shape 2x4>", [2, 4]),
        ("#ttcore.reduce_type<sum>", "sum"),
        ("#ttnn.config<act = <op_type = relu>, n = 2>", {"act": {"op_type": "relu"}, "n": 2}),
    ],
)
def test_attribute_values(text, value):
    parsed = parse_op(f'"ttnn.x"() <{{first = {text}, last = 1}}> : () -> ()')
    assert parsed.attributes == {"first": value, "last": 1}


@pytest.mark.parametrize(
    "piece", [" ", "%", "%a,", "(", "<", '"', "\\", "1x", "tensor<", "memref<1x"]
)
def test_long_repetitive_text_does_not_make_the_parser_backtrack(piece):
    """In quadratic time, these would take minutes."""
    filler = piece * (40_000 // len(piece))
    type = f"tensor<2xf32, {filler.replace('tensor', '')}>"
    text = parse_op(f'"ttnn.x"(%0) <{{a = #b<{filler}>}}> : ({type}) -> ()')
    assert text.operands[0][1].shape == (2,)
    with pytest.raises(ttrt.Error):
        parse_op(filler)
