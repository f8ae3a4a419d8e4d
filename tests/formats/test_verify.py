"""Well-formed files whose programs make no sense."""

import pytest

import ttrt
from formats.editing import as_data, load_data, operations, relu
from ttrt.builder import tensor_type

ATTENTION = "scaled_dot_product_attention"


def test_a_tensor_is_defined_before_it_is_used():
    b = ttrt.Builder()
    b.output(b.op("neg", b.op("relu", b.input((2, 3)))))
    data = as_data(b)
    operations(data).reverse()
    with pytest.raises(ttrt.Error, match=r"main, op 0 \(neg\) at loc.*%2 is used before it is def"):
        load_data(data)


@pytest.mark.parametrize("use", ["neg", "deallocate", "output"])
def test_a_tensor_is_not_used_after_it_is_freed(use):
    b = ttrt.Builder()
    x = b.input((2, 3))
    b.deallocate(x)
    b.output(x) if use == "output" else b.add(use, x)
    with pytest.raises(ttrt.Error, match="%1 is used after op 0 freed it"):
        b.build()


def test_a_program_cannot_see_the_tensors_of_its_caller():
    b = ttrt.Builder()
    b.function("inner").output(b.input((2, 3)))
    with pytest.raises(ttrt.Error, match=r"program inner, outputs: .* before it is defined"):
        b.build()


def test_inputs_have_different_ids():
    data = as_data(relu())
    data["programs"][0]["inputs"] *= 2
    with pytest.raises(ttrt.Error, match="two inputs have the same id"):
        load_data(data)


def test_a_tensor_has_one_type():
    data = as_data(relu())
    data["programs"][0]["inputs"][0]["desc"]["shape"] = [3, 2]
    with pytest.raises(ttrt.Error, match=r"defined as float32\[3, 2\].*used as float32\[2, 3\]"):
        load_data(data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data_type": "Float16"}, "dtype Float16"),
        ({"data_type": 999}, "dtype 999"),
        ({"tile_shape": {"y": 16, "x": 32}}, "tile shape 16x32"),
        ({"tile_shape": None}, "has no tile_shape"),
        ({"tile_shape": {"y": 1, "x": 1}, "data_type": "BFP_BFloat8"}, "always tiled"),
        ({"memory_config": None}, "has no memory_config"),
        ({"memory_config": {"buffer_type": "SystemMemory"}}, "buffer type SystemMemory"),
        ({"memory_config": {"tensor_memory_layout": "HeightSharded"}}, "shard shape and cores"),
    ],
)
def test_declared_types_are_ones_that_a_device_has(change, message):
    data = as_data(relu())
    data["programs"][0]["inputs"][0]["desc"]["layout"]["memory_desc"] |= change
    with pytest.raises(ttrt.Error, match=message):
        load_data(data)


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("reshape", {"shape": [3, 2]}, r"shape \[3, 2\], but is declared \[2, 3\]"),
        ("reshape", {"shape": [7]}, "cannot reshape"),
        ("reshape", {"shape": [-1, -1]}, "cannot reshape"),
        ("repeat", {"repeat_dims": [2**40, 1]}, "but is declared"),
        ("repeat_interleave", {"repeats": 2**31, "dim": 0}, "but is declared"),
        ("pad", {"padding": [0, 2**31, 0, 0]}, "but is declared"),
        ("pad", {"padding": [0]}, "do not fit its operands"),
        ("permute", {"permutation": [0, 5]}, "do not fit its operands"),
        ("slice_static", {"begins": [0, 0], "ends": [2, 3], "step": [0, 1]}, "do not fit"),
        ("sum", {"dim_arg": [2], "keep_dim": True}, "dimension 2 is out of range"),
        ("concat", {"dim": -3}, "do not fit its operands"),
    ],
)
def test_attributes_cannot_contradict_the_declared_shape(name, fields, message):
    b = ttrt.Builder()
    b.output(b.op(name, b.input((2, 3)), out=(2, 3), **fields))
    with pytest.raises(ttrt.Error, match=rf"\({name}\).*{message}"):
        b.build()


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "zeros", "shape": [2**20, 2**20]},
        {"name": "rand", "size": [2**20, 2**20]},
        {"name": "arange", "end": 1e30, "step": 1.0},
        {"name": "arange", "end": float("inf"), "step": 1.0},
        {"name": "arange", "end": 4.0, "step": 0.0},
    ],
)
def test_a_created_tensor_cannot_outgrow_its_declared_shape(fields):
    b = ttrt.Builder()
    b.output(b.op(out=(4,), **fields))
    with pytest.raises(ttrt.Error, match=r"but is declared|do not fit"):
        b.build()


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("gelu_bw", [(9, 1), (1, 9)], r"shape \[9, 9\]"),
        ("indexer_score_dsa", [(1, 1, 9, 1)] * 3, r"shape \[1, 1, 9, 9\]"),
        ("sdpa_fw", [(1, 1, 9, 1), (1, 1, 1, 1), (1, 1, 1, 9)], r"shape \[1, 1, 9, 9\]"),
        (ATTENTION, [(1, 1, 9, 1), (9, 1, 1, 1), (9, 1, 1, 1)], r"shape \[9, 1, 9, 1\]"),
        (ATTENTION, [(1, 1, 9, 1), (1, 0, 9, 1), (1, 0, 9, 1)], "are empty"),
        (ATTENTION, [(1, 1, 9, 1), (1, 1, 9, 1), (1, 1, 2, 1)], "do not pair"),
        ("adamw", [(9, 1), (1, 9), (9, 1), (9, 1)], "must have one shape"),
    ],
)
def test_operands_cannot_contradict_each_other_or_the_declared_shape(name, shapes, message):
    b = ttrt.Builder()
    b.add(name, *map(b.input, shapes), out=(9,))
    with pytest.raises(ttrt.Error, match=message):
        b.build()


@pytest.mark.parametrize(("field", "value"), [("dtype", "Int32"), ("layout", "Tile")])
def test_attributes_cannot_contradict_the_declared_storage(field, value):
    b = ttrt.Builder()
    b.output(b.to_layout(b.input((2, 3)), "row_major"))
    data = as_data(b)
    operations(data)[0]["type"][field] = value
    with pytest.raises(ttrt.Error, match=f"its {field} is {value}, but its result is declared"):
        load_data(data)


@pytest.mark.parametrize("length", [0, 4, 23, 25, 48])
def test_a_constant_has_exactly_the_bytes_of_its_shape(length):
    b = ttrt.Builder()
    b.output(b.constant(bytes(length), (2, 3)))
    with pytest.raises(ttrt.Error, match=f"holds {length} bytes, but its shape takes 24"):
        b.build()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda op: op.pop("type"), "it has no body"),
        (lambda op: op["type"].pop("out"), "it has no result"),
        (lambda op: op["type"].update(type=999), "has no type number 999"),
    ],
)
def test_an_op_is_whole(change, message):
    data = as_data(relu())
    data["programs"][0]["outputs"] = []
    change(operations(data)[0])
    with pytest.raises(ttrt.Error, match=message):
        load_data(data)


def test_a_call_matches_its_callee():
    def build(operands, results):
        b = ttrt.Builder()
        callee = b.function("identity")
        callee.output(callee.input((2, 3)))
        types = [tensor_type(shape) for shape in results]
        b.add("call", *map(b.input, operands), program_id=callee.index, out=types)
        b.build()

    with pytest.raises(ttrt.Error, match="0 tensors for the 1 inputs of program identity"):
        build([], [(2, 3)])
    with pytest.raises(ttrt.Error, match=r"float32\[6\].* where the outputs of program identity"):
        build([(2, 3)], [(6,)])


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("case", {"branch_program_ids": [1]}, r"index must be a single value, not int32\[2\]"),
        (
            "while_loop",
            {"condition_program_id": 1},
            "condition must be a single value, not nothing",
        ),
        ("while_loop", {"initial": {"input_index": 0}}, "initial must be a single value"),
        ("while_loop", {"initial": {"input_index": 1}}, "not one of its integers"),
        ("while_loop", {"initial": {"input_index": 2}}, "not one of its integers"),
        ("while_loop", {"initial": {"input_index": -2}}, "not one of its integers"),
        ("while_loop", {"initial": {"constant": 0}}, "'limit' is missing"),
    ],
)
def test_a_loop_or_a_branch_is_steered_by_a_single_value(name, fields, message):
    b = ttrt.Builder()
    empty = b.function("empty")
    body = {"body_program_id": empty.index} if name == "while_loop" else {}
    b.add(name, b.input((2,), "int32"), b.input((1,)), out=[], **body, **fields)
    with pytest.raises(ttrt.Error, match=message):
        b.build()


def test_a_callee_exists():
    b = ttrt.Builder()
    b.call(b.function("empty"))
    data = as_data(b)
    del data["programs"][1]
    with pytest.raises(ttrt.Error, match="calls program 1, but there are only 1"):
        load_data(data)


@pytest.mark.parametrize("how", ["call", "load_cached", "trace"])
@pytest.mark.parametrize("between", [0, 2])
def test_a_program_cannot_call_itself(how, between):
    b = caller = ttrt.Builder()
    for number in range(between):
        callee = b.function(f"f{number}")
        caller.call(callee)
        caller = callee
    getattr(caller, how)(b)
    with pytest.raises(ttrt.Error, match="calls itself"):
        b.build()
