"""Blame against the source, on real miscompiles and on faults that a hook plants."""

import re
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax.sharding import PartitionSpec as P

import support
import ttrt
from benchmarks import planted
from support import PROGRAMS
from ttrt.compare.stages import compare_stages
from ttrt.stablehlo import xla
from ttrt.stablehlo.compiler import compile_stablehlo
from ttrt.stablehlo.program import Source

PLANTS = {plant.function.__name__: plant for plant in planted.PLANTS}


@pytest.mark.parametrize(
    ("name", "op", "source_op"),
    [
        ("tanh_gelu", "matmul", "stablehlo.tanh"),
        ("two_permutes", "point_to_point", "stablehlo.collective_permute"),
        ("gather_along_both_axes", "all_gather", "sdy.sharding_constraint"),
    ],
)
def test_a_miscompile_is_blamed_and_cut_out(name, op, source_op, cli):
    model, args = PLANTS[name].compiled(layers=1)
    found = model.compare(*args)
    assert not found.passed
    assert (found.cause.source, found.cause.op.name) == (PLANTS[name].line, op)
    assert "also" not in str(found)

    model.save("whole", *args)
    files = "--inputs", "whole.inputs.safetensors", "--source", "whole.stablehlo.mlir"
    cli("extract", "whole.ttnn", *files, "--ops", found.cause.op.index, "-o", "suite/cut")
    cli("test", "suite", status=42)
    excerpt = Path("suite/cut.stablehlo.mlir").read_text()
    assert source_op in excerpt
    assert "stablehlo.rsqrt" not in excerpt
    assert len(excerpt) + Path("suite/cut.ttnn").stat().st_size < 20_000


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A binary and a dump as the plugin itself exports them, with no labels of ours."""
    folder, args = tmp_path_factory.mktemp("exported"), planted.arguments(2)
    traced = jax.jit(planted.transformer(jax.nn.silu, 2)).trace(*args)
    text = traced.lower(lowering_platforms=("tt",)).as_text(debug_info=True)
    compile_stablehlo(text, options={"export_path": str(folder)})
    (binary,), (dump,) = folder.glob("*.ttnn"), folder.glob("irs/shlo_[0-9]*.mlir")
    return Source.read(dump), ttrt.load(binary), jax.tree.leaves(args)


class Spoil(ttrt.Hook):
    def __init__(self, op, change):
        self.op, self.change = op, change

    def after_op(self, event):
        if event.op is self.op:
            event.replace_result(self.change(event.results[0].to_torch()))


def test_a_healthy_export_lines_up(exported):
    found = compare_stages(*exported)
    assert (found.passed, found.first_failure, found.suspects) == (True, None, [])
    assert not any(row.departs for row in found.rows)
    products = [op for op in exported[1].programs[0].ops if op.name == "matmul"]
    assert set(products) <= {row.op for row in found.rows}


@pytest.mark.parametrize(
    ("name", "which", "change"),
    [
        ("matmul", 3, lambda x: x * 1.01),
        ("matmul", -1, lambda x: x.roll(1, -1)),
        ("softmax", 1, torch.zeros_like),
        ("add", -2, lambda x: x.where(x < 2, torch.nan)),
    ],
)
def test_the_op_that_is_spoiled_is_the_one_blamed(exported, name, which, change):
    op = [op for op in exported[1].programs[0].ops if op.name == name][which]
    found = compare_stages(*exported, hooks=[Spoil(op, change)])
    assert (found.passed, found.cause.op) == (False, op)
    assert re.fullmatch(r"planted\.py:\d+", found.cause.source)


def test_an_error_that_no_output_suffers_from_is_not_blamed(exported):
    ops = exported[1].programs[0].ops
    (scores,) = next(op for op in ops if op.name == "softmax").operands
    op = next(op for op in ops if scores in op.results)
    found = compare_stages(*exported, hooks=[Spoil(op, lambda x: x + 1)])
    assert (found.passed, found.first_failure) == (True, None)


def test_another_programs_source_is_refused(exported):
    binary = ttrt.load(PROGRAMS / "core/embedding.ttnn")
    with pytest.raises(ttrt.Error, match=r"not of one program: the first has 14 inputs"):
        compare_stages(exported[0], binary, ttrt.generate_inputs(binary))


def normal(*shape, dtype="float32"):
    return jnp.asarray(support.normal(*shape), dtype)


def test_a_miscompile_is_found_beside_values_that_dwarf_it():
    def function(x, y):
        return jnp.concatenate([1e5 * y, jax.lax.rem(x, 0.7)], -1)

    args = normal(4, 8), normal(4, 24)
    found = ttrt.compile(function, *args).compare(*args)
    assert not found and found.cause.op.name == "remainder"
    assert "stablehlo.remainder" in found.cause.counterpart.text


def test_the_gelu_of_a_gated_block_is_blamed_and_not_the_op_after_it(line_of):
    def block(x, gate, up, down):
        hidden = jax.nn.gelu(x @ gate, approximate=True)  # gelu
        return x + (hidden * (x @ up)) @ down

    args = normal(8, 32), normal(32, 48) / 16, normal(32, 48)[::-1] / 16, normal(48, 32) / 16
    assert ttrt.compile(block, *args).compare(*args).cause.source == line_of("gelu")


def test_a_wrong_op_is_named_in_every_layer_and_the_others_are_still_judged(line_of):
    def layers(x, weight):
        for _ in range(8):
            x = jax.nn.gelu(x, approximate=True)  # each layer
            x = x + jax.nn.softmax(x @ weight)
        return x

    args = normal(8, 32), normal(32, 32) / 4
    rows = ttrt.compile(layers, *args).compare(*args).rows
    assert [x.finding("own").source for x in rows if x.departs] == [line_of("each layer")] * 8
    assert sum(row.op.name == "softmax" for row in rows) == 8


@pytest.mark.parametrize("function", [torch.nn.functional.gelu, torch.erfc, torch.special.log_ndtr])
def test_the_tails_of_a_function_and_the_steps_inside_it_are_not_blamed(function):
    x = torch.from_numpy(support.normal(32, 64))
    model = ttrt.compile(lambda x: function(x), x)
    for values in x - 4, x * 1e-4, x + torch.linspace(-8, 1, 64):
        assert model.compare(values)


def test_a_truth_value_in_bfloat16_does_not_loosen_the_limit_of_what_it_chooses():
    x = normal(32, 64)
    model = ttrt.compile(lambda x: jnp.where(x[:, :1] > -1, x, 2 * x), x)
    (op,) = (op for op in model.binary.programs[0].ops if op.name == "where")
    hooks = [Spoil(op, lambda x: x * 1.001)]
    assert (
        compare_stages(Source(model.source), model.binary, [np.array(x)], hooks=hooks).cause.op
        is op
    )


@pytest.mark.parametrize("name", ["integer_division", "wrapping_bytes", "masked_query"])
def test_a_miscompile_whose_result_is_converted_or_decided_on_is_blamed_on_its_line(name):
    model, args = PLANTS[name].compiled()
    assert model.compare(*args).cause.source == PLANTS[name].line


def test_a_norm_that_is_folded_into_a_convolution_is_not_blamed():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(32, 128, 1), torch.nn.BatchNorm2d(128), torch.nn.ReLU()
    module, x = torch.nn.Sequential(*layers).eval().bfloat16(), torch.rand(2, 32, 16, 16).bfloat16()
    for each in *layers[1].parameters(), layers[1].running_mean, layers[1].running_var:
        each.data.uniform_(0.1, 2)
    model = ttrt.compile(module, x, system="p150", options={"optimization_level": 1})
    assert "batch_norm_inference" not in [op.name for op in model.binary.programs[0].ops]
    assert model.compare(x)


def test_rounding_may_take_a_relu_across_its_bend_in_a_channel_that_is_nearly_dead():
    for seed in 4, 5, 11:
        torch.manual_seed(seed)
        layers = torch.nn.Conv2d(64, 256, 1), torch.nn.BatchNorm2d(256), torch.nn.ReLU()
        module, norm = torch.nn.Sequential(*layers).eval().bfloat16(), layers[1]
        norm.weight.data.uniform_(0.2, 2)
        norm.bias.data.normal_(0, 0.5)
        norm.running_mean.normal_(0, 0.5)
        norm.running_var.uniform_(0.02, 1)
        x = torch.randn(2, 64, 28, 28).relu().bfloat16() + seed % 2
        assert ttrt.compile(module, x).compare(x)


def test_a_cast_that_the_compiler_inserts_is_told_of_and_can_be_the_cause():
    def pool(x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    model = ttrt.compile(pool, x := normal(1, 8, 8, 32))
    found = model.compare(x)
    assert found and "the compiler narrowed a value" in str(found)
    assert model.compare(x, limits=ttrt.Limits(tolerance=1e-4)).cause.op.name == "typecast"


def test_generated_inputs_suit_a_tensor_parallel_source_at_each_stage(cli):
    def layer(x, up, down):
        return x + jnp.tanh(x @ up) @ down, jnp.tanh(2 * x @ up) @ down, x

    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]).reshape(1, 2), ("x", "y"))
    specs = P(), P(None, "y"), P("y")
    arrays = normal(4, 32), normal(32, 64), normal(64, 32)
    args = jax.device_put(arrays, tuple(jax.NamedSharding(mesh, spec) for spec in specs))
    ttrt.compile(layer, *args, options={"export_path": "dumps"}).save("layer", *args)
    (ttir,) = Path("dumps").glob("irs/ttir_*.mlir")
    for source in ("layer.stablehlo.mlir", ttir):
        assert "op results on 2 devices" in cli("run", "layer.ttnn", "--source", source).stdout
    assert "op results on 2 devices" in cli("run", ttir, "--source", "layer.stablehlo.mlir").stdout


def test_a_comparison_holds_only_a_window_of_both_runs(exported, monkeypatch):
    made, most, compute = [], 0, xla.run

    def counting(*args):
        nonlocal most
        made.extend(map(weakref.ref, results := compute(*args)))
        most = max(most, sum(result() is not None for result in made))
        return results

    monkeypatch.setattr(xla, "run", counting)
    assert compare_stages(*exported) and most < 20 < len(made) / 4


ADD = """func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.add %x, %x : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}"""
TTIR = ADD.replace("stablehlo.add %x, %x :", '"ttir.abs"(%x) : (tensor<2x3xf32>) ->')


def test_the_compile_command_locates_ops_in_a_file_that_has_no_locations(cli):
    Path("add.mlir").write_text(ADD.replace("\n", "\r\n"), "utf-8-sig")
    cli("compile", "add.mlir", "--system", "p150", "--option", "enable_const_eval=false")
    cli("run", "add.ttnn", "--source", "add.mlir")
    Path("add.mlir").write_text(ADD.replace("stablehlo.add", "stablehlo.multiply"))
    output = cli("run", "add.ttnn", "--source", "add.mlir", status=42).output
    Path("stub.mlir").write_text(ADD.replace("add %x, %x", "constant dense<0.0>"))
    assert "a stub" in cli("run", "add.ttnn", "--source", "stub.mlir", status=1).output
    assert re.search(r"add\.mlir:2: ttnn\.add \(op \d\) departs from stablehlo\.multiply", output)


@pytest.mark.parametrize(
    ("content", "flags", "status", "message"),
    [
        (b"module {}", (), 1, "no function with a body"),
        (ADD[:70].encode(), (), 1, "not valid StableHLO"),
        (b"ML\xefR\x0b", (), 1, "MLIR bytecode"),
        (
            TTIR.encode(),
            (),
            1,
            "a later stage",
        ),
        (ADD.encode(), ("-o", "in.mlir"), 2, "which this command reads"),
        (ADD.encode(), ("--option", "fast"), 2, "NAME=VALUE"),
    ],
)
def test_the_compile_command_refuses_bad_input(cli, content, flags, status, message):
    Path("in.mlir").write_bytes(content)
    assert message in cli("compile", "in.mlir", *flags, status=status).output
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("in.mlir", content)]
