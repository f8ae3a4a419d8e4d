"""TTNN-dialect text is a program."""

import re

import numpy as np
import pytest

import ttrt
from formats.dumps import LAYER, assert_is_layer, edited, load, one_op, results, tensor
from support import PROGRAMS, normal
from ttrt.ir.locations import source_line
from ttrt.tensor.shards import same_bits

STABLEHLO = """module { func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.negate %a : tensor<2xf32> loc("ttnn.neg")
  return %0 : tensor<2xf32> } }"""
TTIR = STABLEHLO.replace("stablehlo.negate %a :", '"ttir.neg"(%a) : (tensor<2xf32>) ->')


def test_a_dump_runs_by_the_names_of_its_inputs():
    binary = load(LAYER)
    assert [(p.name, p.private) for p in binary.programs] == [
        ("main", False),
        ("main_const_eval_0", True),
    ]
    assert binary.programs[0].input_names == ("x", "fc.weight")
    assert_is_layer(binary)


def test_an_op_has_the_fields_and_types_that_its_table_would():
    matmul = load(LAYER).programs[0].ops[4]
    assert matmul["compute_config"]["math_fidelity"] == "HiFi4"
    assert matmul["matmul_program_config"]["compute_with_storage_grid_size"] == {"x": 2, "y": 1}
    memory = matmul["a"].type.memory
    assert memory == ttrt.MemoryConfig("l1", "height_sharded", (32, 32), 2)
    assert memory.ranges == ((0, 0, 1, 0),)


def test_locations_lose_their_aliases():
    add = load(LAYER).programs[0].ops[6]
    dot = '"fc/dot"(callsite("modèle.py":12:8 at "modèle.py":30:4 to :21))'
    assert add.location == f'loc(fused[{dot}, "fc/bias"])'
    assert source_line(add.location) == "modèle.py:12"


@pytest.mark.parametrize(
    "case",
    ["core/embedding", "ops/constants", "ops/matmul", "mesh/sharded_matmul_1x2", "newer/rounding"],
)
def test_the_embedded_module_alone_gives_the_bits_of_its_binary(case):
    """scripts/text_parity.py does this for every case."""
    binary = ttrt.load(PROGRAMS / f"{case}.ttnn")
    text = load(binary.source)
    inputs = ttrt.read_inputs(PROGRAMS / f"{case}.inputs.safetensors", binary)
    assert text.system["chip_descs"] == binary.system["chip_descs"]
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        for ours, theirs in zip(
            mesh.submit(text, inputs), mesh.submit(binary, inputs), strict=True
        ):
            assert all(map(same_bits, ours.shards(), theirs.shards()))


def without_locations(text):
    return re.sub(r"(?m)^#loc.*\n| loc\((#loc\d*|unknown)\)", "", text)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: text.rstrip().replace("  ", "\t"),
        lambda text: "// RUN: ttmlir-opt %s | FileCheck %s\n" + text,
        lambda text: text.replace("\n", ' // CHECK: "ttir.add"(%{{.*}} {\n'),
        lambda text: (
            "// -----// IR Dump After TTNNDeallocate (ttnn-deallocate) //----- //\n" + text
        ),
        lambda text: f"2026-06-08 10:31:02 DEBUG| MLIR Module ttnn:\n{text}\n--- END OF MLIR ---\n",
        lambda text: text.replace(" : (", "\n    : (").replace(", transpose", ",\n transpose"),
        lambda text: text.replace("<{", "{").replace("}>", "}"),
        without_locations,
    ],
    ids=[
        *("crlf", "cr", "bom", "utf-16", "cp1252", "tabs", "run line", "comments", "banner"),
        *("log", "wrapped", "no properties", "no locations"),
    ],
)
def test_text_is_read_as_people_save_it(save):
    assert_is_layer(load(save(LAYER)))


def test_the_generic_form_is_the_same_program():
    t = tensor("2x3")
    binary = load(f"""
    "builtin.module"() ({{ "ttcore.device_module"() ({{ "builtin.module"() ({{
      "func.func"() <{{function_type = ({t}) -> {t}, sym_name = "f",
                      sym_visibility = "private"}}> ({{
      ^bb0(%arg1: {t}):
        %2 = "ttnn.neg"(%arg1) : ({t}) -> {t}
        "func.return"(%2) : ({t}) -> ()
      }}) : () -> ()
      "func.func"() <{{arg_attrs = [{{ttir.name = "x"}}], function_type = ({t}) -> {t},
                      sym_name = "main"}}> ({{
      ^bb0(%arg0: {t}):
        %0 = "ttcore.load_cached"(%arg0) <{{callee = @f}}> : ({t}) -> {t}
        %1 = "func.call"(%0) <{{callee = @f}}> : ({t}) -> {t}
        %3 = "ttnn.subtract"(%1, %0) : ({t}, {t}) -> {t}
        "func.return"(%3) : ({t}) -> ()
      }}) : () -> ()
    }}) : () -> () }}) : () -> () }}) : () -> ()""")
    np.testing.assert_array_equal(results(binary, {"x": normal(2, 3)}), [2 * normal(2, 3)])


def test_dumps_in_one_file_keep_their_own_aliases_and_other_stages_are_passed_over():
    binary = load("\n".join([TTIR, LAYER, LAYER.replace("f32", "bf16")]))
    public = [(p.name, p.inputs[0].dtype) for p in binary.programs if not p.private]
    assert public == [("main", "float32"), ("main.2", "bfloat16")]
    assert "2 modules" in binary.notice
    assert_is_layer(binary)


@pytest.mark.parametrize(
    ("value", "element", "expected"),
    [
        ("dense<2.5>", "f32", [2.5] * 4),
        ("dense<[[1.0, -2.0], [0xFF800000, 1.0e-01]]>", "f32", [1, -2, -np.inf, 0.1]),
        ('dense<"0x803F00C00000803E">', "bf16", [1, -2, 0, 0.25]),
        ('dense<"0x07000000">', "si32", [7] * 4),
        ("dense<1.003910e+00>", "bf16", [1.0078125] * 4),
        ("dense<[[-1, 0], [2147483647, 3]]>", "si32", [-1, 0, 2**31 - 1, 3]),
        ("dense<[[255, 0], [1, 2]]>", "ui8", [255, 0, 1, 2]),
        ("dense_resource<blob>", "ui8", [1, 2, 3, 4]),
    ],
)
def test_each_form_of_a_constant(value, element, expected):
    text = one_op(
        "constant", [], tensor("2x2", element), f"value = {value} : tensor<2x2x{element}>"
    )
    resources = '{-# dialect_resources: { builtin: { blob: "0x0400000001020304" } } #-}'
    (result,) = results(load(text + resources))
    np.testing.assert_array_equal(result.ravel(), np.asarray(expected, result.dtype))


def test_a_quantized_tensor_is_stored_as_its_integers():
    quantized = "2x2x!quant.uniform<i32:f32:1, {5.000000e-01:1,2.500000e-01}>"
    result = edited(tensor("2x2", "si32"), "2x2xsi32", quantized)
    operands = [tensor("2x2"), tensor("2"), tensor("2", "si32")]
    binary = load(one_op("quantize", operands, result, "axis = 1 : i32"))
    (steps,) = results(binary, [np.ones((2, 2)), np.float32([0.5, 0.25]), np.int32([1, 0])])
    assert steps.tolist() == [[3, 4], [3, 4]]


def test_an_absent_operand_does_not_shift_the_next():
    x, bias = normal(2, 4), normal(4)
    segments = "epsilon = 0.0 : f32, operandSegmentSizes = array<i32: 1, 0, 1>"
    text = one_op("rms_norm", [tensor("2x4"), tensor("4")], tensor("2x4"), segments)
    expected = x / np.sqrt((x * x).mean(1, keepdims=True)) + bias
    np.testing.assert_allclose(results(load(text), [x, bias])[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(%4, %2)", "(%4 %2)", r"line 29, column 28: expected ',' or '\)', not '%2"),
        ("(%4, %2)", "(%4, %9)", r"\(add\) on line 29, column 9 .*%9 is used before it is defined"),
        ("%6 = ", "%5 = ", "line 30, column 9 .*%5 is defined twice"),
        ("transpose_b = true", "transpose_b = [", r"line 27, column \d+: this '}' does not close"),
        ("transpose_b = true", 'transpose_b = "yes"', "line 27, .*transpose_b: 'yes' is not"),
        ("transpose_b = true", "transpose_b = false", r"\(matmul\) on line 27, column 9"),
        ("#ttnn_layout5 =", "#unused =", r"line 25, column \d+: #ttnn_layout5 is not defined"),
        ("#loc3 = loc(", "#loc3 = loc(#loc5 ", "refers to itself"),
        ("(@main_const_eval_0", "(@lost", "line 23, .*calls lost, which is not a device function"),
        (", 2.500000e-01]", "]", "line 25, .*has 2 elements, and its shape 3"),
        (', #ttnn_layout> loc("x")', ">", r"line 22, .*\[64, 32\] has no TTNN layout"),
        ("%arg0: tensor<64x", "%arg0: tensor<?x", "line 22, .*dynamic shape"),
        ("(%5) : (tensor<64x3x", "(%5) : (tensor<3x64x", "%5 is used at another type"),
        ("return %6 : tensor<64x3xf32, #ttnn_layout>", "return", "does not return what"),
    ],
)
def test_an_error_says_where(old, new, message):
    with pytest.raises(ttrt.Error, match=message):
        load(edited(LAYER, old, new))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ('"ttnn.relu"', '"ttnn.novel"', "does not know this op"),
        ("transpose_b = true", "transpose_b = true, conjugate", "its attribute conjugate"),
        ("hifi4", "hifi9", "the value hifi9"),
    ],
)
def test_what_ttrt_does_not_know_is_listed_and_does_not_run(old, new, reason):
    binary = load(edited(LAYER, old, new))
    assert len(binary.unsupported_ops()) == 1
    with pytest.raises(ttrt.UnsupportedError, match=reason):
        assert_is_layer(binary)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TTIR.replace('"ttir.', '"d2m.'), "this is TTMetal text"),
        (re.sub(r"dense<\[.*?\]>", "dense_resource<__elided__>", LAYER), "line 25, .*was elided"),
        (b"ML\xefR\x0d", "MLIR bytecode"),
    ],
    ids=["TTMetal", "elided", "bytecode"],
)
def test_text_that_cannot_run_is_named_for_what_it_is(text, message):
    with pytest.raises(ttrt.Error, match=message):
        load(text)


def test_a_file_that_is_cut_off_anywhere_is_called_that():
    for length in range(20, len(LAYER) - 2, 37):
        with pytest.raises(ttrt.Error, match="cut off"):
            load(LAYER[:length])
