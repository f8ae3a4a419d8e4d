"""Text as compilers since October 2025 have printed it."""

from pathlib import Path

import numpy as np
import pytest

import ttrt
from formats.dumps import SHARDED, edited, load, one_op, results, tensor
from support import normal
from ttrt.formats.binaries.writing import to_bytes

X, W = normal(2, 8), normal(8, 3)
F32 = "#ttcore.supportedDataTypes<f32>"


@pytest.mark.parametrize("built", [False, True])
def test_inputs_that_arrive_sharded_are_taken_whole_or_as_shards(built):
    binary = load(to_bytes(load(SHARDED)) if built else SHARDED)
    main = binary.programs[0]
    assert [ref.shape for ref in main.inputs] == [(2, 4), (4, 3)]
    assert main.input_shardings == ((None, 1), (None, 0))
    assert main.output_shardings == (None, (None, 1))
    with ttrt.open_mesh((1, 2)) as mesh:
        for inputs in ({"args_0": X, "w": W}, [np.split(X, 2, 1), np.split(W, 2)]):
            product, negated = mesh.submit(binary, inputs)
            np.testing.assert_allclose(product.shards(), [X @ W] * 2, atol=1e-5)
            np.testing.assert_array_equal(negated.shards(), np.split(-X, 2, 1))


def test_a_sharding_that_does_not_explain_the_shapes_is_not_recorded():
    text = edited(SHARDED, "array<i64: -1, 0>", "array<i64: -1, 1>")
    assert load(text).programs[0].input_shardings == ((None, 1), None)


def test_an_op_that_takes_a_sharded_tensor_for_the_whole_is_refused():
    whole = "tensor<2x8xf32, #tiled>"
    free = '"ttnn.deallocate"(%arg0)'
    text = edited(SHARDED, free, f'%9 = "ttnn.neg"(%arg0) : ({whole}) -> {whole}\n{free}')
    assert [op.name for op in load(text).unsupported_ops()] == ["neg"]


def test_a_write_in_place_reaches_the_sharded_input():
    whole, shard = tensor("4"), tensor("2")
    binary = load(f"""module attributes {{ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>}} {{
      func.func @main(%cache: {whole}, %new: {shard}) -> {whole} {{
        %0 = "ttnn.mesh_shard"(%cache) <{{shard_dims = array<i64: -1, 0>,
          shard_direction = #ttcore.shard_direction<full_to_shard>,
          shard_type = #ttcore.shard_type<identity>}}> : ({whole}) -> {shard}
        "ttnn.copy"(%new, %0) : ({shard}, {shard}) -> ()
        return %cache : {whole}
      }}
    }}""")
    assert results(binary, [np.zeros(4), np.ones(2)])[0].tolist() == [1, 1]


def test_a_sharded_result_stays_where_it_is_and_does_not_leak(cli):
    whole, shard = tensor("4"), tensor("2")
    in_l1 = shard.replace("dram", "l1")
    Path("a.mlir").write_text(f"""module attributes {{
      ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>}} {{
      func.func @main(%x: {shard}) -> {whole} {{
        %0 = "ttnn.neg"(%x) : ({shard}) -> {in_l1}
        %1 = "ttnn.mesh_shard"(%0) <{{shard_dims = array<i64: -1, 0>,
          shard_direction = #ttcore.shard_direction<shard_to_full>,
          shard_type = #ttcore.shard_type<identity>}}> : ({in_l1}) -> {whole}
        return %1 : {whole}
      }}
    }}""")
    cli("run", "a.mlir", "--check-memory-leak")
    assert ttrt.load("a.mlir").programs[0].outputs[0].type.memory.buffer == "l1"


@pytest.mark.parametrize(
    ("name", "count", "attributes", "formula"),
    [
        ("add", 2, f"dtype = {F32}", lambda x: x + x),
        ("maximum", 2, "memory_config = #ttnn.memory_config<<dram>, <interleaved>>", lambda x: x),
        ("pow", 2, "", lambda x: x**x),
        ("to_dtype", 1, f"dtype = {F32}", lambda x: x),
        ("to_layout", 1, f"dtype = {F32}, layout = #ttnn.layout<row_major>", lambda x: x),
        ("to_tensor_spec", 1, "", lambda x: x),
        ("moreh_cumsum", 1, "dim = 1 : i64", lambda x: x.cumsum(1)),
    ],
)
def test_ops_and_attributes_that_were_renamed_or_dropped(name, count, attributes, formula):
    binary = load(one_op(name, [tensor("2x8")] * count, tensor("2x8"), attributes))
    np.testing.assert_allclose(results(binary, [abs(X)] * count)[0], formula(abs(X)), rtol=1e-6)


def test_a_dropped_dtype_must_be_that_of_the_result():
    with pytest.raises(ttrt.Error, match="dtype is BFloat16, but its result is declared Float32"):
        load(
            edited(SHARDED, f"<{{dtype = {F32}}}>", "<{dtype = #ttcore.supportedDataTypes<bf16>}>")
        )


@pytest.mark.parametrize(
    ("grid", "kind", "more", "ranges"),
    [
        (
            "10x1, (d0, d1) -> (0, d0 floordiv 8, d0 mod 8)",
            "height",
            "",
            ((0, 0, 7, 0), (0, 1, 1, 1)),
        ),
        ("2x5", "block", "", ((0, 0, 4, 1),)),
        ("5x2", "height", ", exactGrid = true", ((0, 0, 1, 4),)),
    ],
)
def test_a_layout_without_core_ranges_has_the_first_cores(grid, kind, more, ranges):
    memref = "memref<1x1x!ttcore.tile<32x32, f32>, #ttnn.buffer_type<l1>>"
    layout = f"#ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <{grid}>, {memref}, <{kind}_sharded>{more}>"
    type = f"tensor<64x32xf32, {layout}>"
    assert load(one_op("neg", [type], type)).programs[0].inputs[0].type.memory.ranges == ranges
