"""A binary of an unknown schema runs or is refused. It is never misread."""

import re

import numpy as np
import pytest

import ttrt
from formats.editing import as_data, foreign, load_data, operations, run
from support import PROGRAMS, normal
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
    assert "another schema (0123abcd)" in binary.schema_note
    np.testing.assert_array_equal(run(binary, X, Y).to_torch(), (X - Y).T)


def test_our_own_binaries_and_those_of_our_commit_need_no_text(data):
    for operation in operations(data):
        del operation["debug_info"]
    assert load_data(data).schema_note is None
    assert ttrt.load(foreign(data, commit=UPSTREAM_COMMIT + "0" * 28)).schema_note is None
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


def test_a_compute_config_is_held_to_its_text():
    b = ttrt.Builder()
    config = {"math_fidelity": "HiFi4", "fp32_dest_acc_en": True}
    b.output(b.op("matmul", b.input((2, 3)), b.input((3, 2)), compute_config=config))
    data = as_data(b)
    assert ttrt.load(foreign(data)).programs[0].ops[0]["compute_config"].items() >= config.items()
    operations(data)[0]["type"]["compute_config"]["math_fidelity"] = "LoFi"
    with pytest.raises(ttrt.Error, match=r"its compute_config reads as .*LoFi"):
        ttrt.load(foreign(data))


@pytest.mark.parametrize(("word", "number"), [("none", 0), ("causal", 1)])
def test_a_mask_type_is_a_number_in_its_table_and_a_word_in_its_text(word, number):
    b = ttrt.Builder()
    heads = [b.input((1, 1, 32, 32)) for _ in range(3)]
    b.output(*b.add("sdpa_fw", *heads, mask_type=number, out=[heads[0].type]))
    data = as_data(b)
    retext(f"type = {number}", f"type = #ttcore.attention_mask_type<{word}>")(operations(data)[0])
    assert word in operations(data)[0]["debug_info"]
    assert ttrt.load(foreign(data)).programs[0].ops[0]["mask_type"] == number
    operations(data)[0]["type"]["mask_type"] = 1 - number
    with pytest.raises(ttrt.Error, match="its mask_type reads as"):
        ttrt.load(foreign(data))


CASE = PROGRAMS / "mesh" / "sharded_matmul_1x2"


@pytest.fixture
def moved():
    """A compiler's binary, in which the matmul's table reads with its operands swapped."""
    data = plain(ttrt.load(f"{CASE}.ttnn").record)
    (table,) = (op["type"] for op in operations(data) if op["type_type"] == "MatmulOp")
    table["a"], table["b"] = table["b"], table["a"]
    return data


@pytest.mark.parametrize("with_text", [True, False])
def test_tables_that_cannot_be_vouched_for_give_way_to_the_module(moved, with_text, tmp_path):
    for operation in () if with_text else operations(moved):
        del operation["debug_info"]
    path = tmp_path / "case.ttnn"
    path.write_bytes(foreign(moved))
    for part in (".inputs.safetensors", ".expected.safetensors"):
        path.with_suffix(part).symlink_to(f"{CASE}{part}")
    assert "embedded module" in ttrt.load(path).schema_note
    assert ttrt.load(path).programs[0].input_names == ("a", "w")
    assert ttrt.run_case(path).status.name == "PASS"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace("type<sum>", "type<max>"), "its reduce_type reads as"),
        (lambda text: re.sub(r'"ttnn.deallocate".*', "", text, count=1), r"\d+ ops in it"),
        (lambda text: text.replace("@main", "@other"), "not the binary's programs"),
        (lambda text: text[: len(text) // 2], "cut off"),
    ],
)
def test_a_module_that_is_not_the_binarys_is_refused(moved, change, message):
    moved["mlir"]["source"] = change(moved["mlir"]["source"])
    with pytest.raises(ttrt.Error, match=f"embedded module: .*{message}.*--schema"):
        ttrt.load(foreign(moved))


def test_tables_that_agree_with_their_text_need_no_module():
    data = plain(ttrt.load(f"{CASE}.ttnn").record)
    data["mlir"]["source"] = "module {"
    assert "debug text" in ttrt.load(foreign(data)).schema_note


def test_an_op_that_repeats_another_is_still_held_to_its_own_text():
    b = ttrt.Builder()
    x, y = b.input((2, 3)), b.input((2, 3))
    b.output(b.op("subtract", x, y), b.op("subtract", y, x))
    data = as_data(b)
    for operation in operations(data):
        operation["debug_info"] = operation["debug_info"].partition(" loc(")[0] + " loc(unknown)"
    assert ttrt.load(foreign(data)).schema_note.endswith("its debug text")
    swap_operands(operations(data)[1])
    with pytest.raises(ttrt.Error, match=r"op 1 .*operand 0, .* is not the %arg1 of its text"):
        ttrt.load(foreign(data))
