"""A binary of an unknown schema runs or is refused. It is never misread."""

import numpy as np
import pytest

import ttrt
from formats.editing import as_data, foreign, load_data, operations, run
from support import normal
from ttrt.formats.binaries.json_form import plain
from ttrt.formats.ttnn.schemas import UPSTREAM_COMMIT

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
        (0, retext("%arg1", ""), "expected an operand"),
        (1, retext("dim1 = 1", "dim1 = 0"), "its dim1 reads as 1, but its text says 0"),
        (1, retext("dim1 = 1", "dim1 = [[1]]"), "dim1: .* is not an integer"),
        (1, retext("dim1 = 1", "dim1 = " + "[" * 5000 + "]" * 5000), "nests past the limit"),
        (2, lambda op: op["type"].update(program_id=2), "reads as 2, but its text says 1"),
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
        with pytest.raises(ttrt.Error, match=rf"op {index} .*(the form dense|attribute input)"):
            run(ttrt.load(foreign(data)))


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
