"""Any program can be written, and what earlier releases wrote still opens."""

from dataclasses import replace

import numpy as np
import pytest

import ttrt
from formats.dumps import LAYER, assert_is_layer, edited, load, results
from formats.editing import edited_schema, needs_flatc
from support import DATA, PROGRAMS
from ttrt.formats.binaries.checkout import load_schema
from ttrt.formats.binaries.json_form import from_json
from ttrt.formats.binaries.writing import to_bytes

RELEASED = DATA / "released"


def described(binary):
    """All that the ops say, with tensors by their types."""

    def typed(value):
        if isinstance(value, tuple):
            return list(map(typed, value))
        return getattr(value, "type", value)

    return [
        (op.name, op.location, typed(op.results), {k: typed(v) for k, v in op.fields.items()})
        for program in binary.programs
        for op in program.ops
    ]


@pytest.mark.parametrize("case", ["ops/constants", "extra/pool_gradients", "extra/collectives_1x2"])
def test_a_binary_without_its_bytes_is_written_as_it_was(case):
    binary = ttrt.load(PROGRAMS / f"{case}.ttnn")
    copy = replace(binary, source="")
    assert not copy.data
    written = ttrt.load(to_bytes(copy))
    assert described(written) == described(binary)
    assert written.programs[0].input_names == binary.programs[0].input_names


def test_a_binary_that_is_built_from_text_keeps_its_names_and_module():
    built = ttrt.load(to_bytes(load(LAYER)))
    assert (built.notice, built.source) == (None, LAYER)
    assert_is_layer(built)


def test_an_op_that_could_not_be_read_is_not_written():
    with pytest.raises(ttrt.UnsupportedError, match=r"\(novel\) .* cannot be written"):
        to_bytes(load(edited(LAYER, "ttnn.relu", "ttnn.novel")))


@needs_flatc
def test_a_binary_in_another_schema_opens_with_it_and_without(tmp_path):
    swap = "Add = 0, Multiply = 1, LogicalR", "Multiply = 0, Add = 1, LogicalR"
    changes = ("interface: Interface (id: 9);", ""), swap
    folder = edited_schema(tmp_path / "other", *changes)
    written = to_bytes(load(LAYER), load_schema(folder))
    assert_is_layer(ttrt.load(written, folder))
    assert_is_layer(ttrt.load(written))


@needs_flatc
def test_a_schema_that_would_change_the_meaning_is_refused(tmp_path):
    """Before scatter had this field it overwrote, though the field's default is a sum."""
    field = "scatter_reduce_type: ScatterReduceType"
    schema = load_schema(edited_schema(tmp_path / "earlier", (field, "unused: ScatterReduceType")))
    b = ttrt.Builder()
    operands = b.input((3,)), b.input((1,), "int32"), b.input((1,))
    b.output(b.op("scatter", *operands, scatter_reduce_type="Sum"))
    with pytest.raises(ttrt.Error, match="would lose its scatter_reduce_type"):
        to_bytes(b.build(), schema)


def test_the_builder_names_inputs():
    b = ttrt.Builder()
    b.output(b.op("subtract", b.input((1,)), b.input((1,), name="norm.bias")))
    inputs = {"norm.bias": np.float32([1]), "input_0": np.float32([5])}
    assert results(b.build(), inputs)[0] == 4
    with pytest.raises(ttrt.Error, match="no other input has"):
        b.input((1,), name="norm.bias")


@pytest.mark.parametrize("name", ["sum.ttnn", "sum.json"])
def test_files_of_the_first_release_open(name):
    """Each device adds [2, -1] * input 0 to input 1, and the two sums are added."""
    data = (RELEASED / name).read_bytes()
    binary = ttrt.load(from_json(data) if name.endswith(".json") else data)
    with ttrt.open_mesh((1, 2), system=RELEASED / "n300.ttsys") as mesh:
        (total,) = mesh.submit(binary, [np.float32([1, 2]), np.float32([10, 20])])
    assert total.to_torch().tolist() == [24, 36]
