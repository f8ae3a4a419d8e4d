from pathlib import Path

import numpy as np
import pytest

import ttrt
from ttrt.compare.stages import compare_stages
from ttrt.stablehlo.compiler import compile_stablehlo
from ttrt.stablehlo.program import Source
from ttrt.triage.bisection import bisect
from ttrt.triage.recompiling import wrong_stage
from ttrt.triage.stages import find_graphs

T = "tensor<8x8xf32>"


def module(*ops):
    """The ops are applied in turn, and each takes the first argument too."""
    lines = [f"%0 = {ops[0]}(%x, %y)"] + [
        f"%{n + 1} = {op}(%{n}, %x)" for n, op in enumerate(ops[1:])
    ]
    body = "".join(
        f'    {line} : ({T}, {T}) -> {T} loc("step_{n}")\n' for n, line in enumerate(lines)
    )
    signature = f"func.func @main(%x: {T}, %y: {T}) -> {T}"
    return f"module @graph {{\n  {signature} {{\n{body}    return %{len(ops) - 1} : {T}\n  }}\n}}\n"


SOURCE = module('"stablehlo.add"', '"stablehlo.subtract"')
RIGHT = module('"ttir.add"', '"ttir.subtract"')
WRONG = module('"ttir.add"', '"ttir.maximum"')
UNKNOWN = module('"ttir.add"', '"ttir.halfway"')


def log(*modules):
    banner = "// -----// IR Dump After Pass{0} (pass-{0}) //----- //\n"
    Path("a.log").write_text("".join(banner.format(n) + x for n, x in enumerate(modules)))
    return "a.log"


@pytest.mark.parametrize("first_wrong", [1, 2, 6, 11])
def test_the_first_wrong_pass_is_found_in_few_runs(first_wrong, cli):
    tried = []
    path = log(SOURCE, *[RIGHT] * (first_wrong - 1), *[WRONG] * (12 - first_wrong))
    found = bisect(path, on_stage=lambda stage, _: tried.append(stage))
    assert not found
    assert [x.name for x in found.suspects] == [f"after Pass{first_wrong} (pass-{first_wrong})"]
    assert found.comparison.cause.op.origin == "ttir.maximum"
    assert len(tried) <= 6


def test_the_command_names_the_op_before_and_after(cli):
    output = cli("bisect", log(SOURCE, RIGHT, WRONG, WRONG), status=42).output
    assert "the pass Pass2 (pass-2) makes it go wrong" in output
    assert "ttir.maximum" in output
    assert "ttir.subtract" in output
    assert "PASS" in cli("bisect", log(SOURCE, RIGHT, RIGHT)).output


def test_stages_that_cannot_run_leave_a_range(cli):
    found = bisect(log(SOURCE, RIGHT, UNKNOWN, UNKNOWN, WRONG, UNKNOWN))
    assert [stage.name[6:11] for stage in found.suspects] == ["Pass2", "Pass3", "Pass4"]
    assert "two stages that run" in cli("bisect", log(SOURCE, UNKNOWN), status=1).output


def test_an_export_is_bisected_on_the_inputs_given(cli):
    compile_stablehlo(module('"stablehlo.remainder"'), options={"export_path": "export"})
    names = [stage.name for stage in find_graphs("export")[0]]
    assert names[:2] + names[-2:] == ["vhlo", "shlo", "ttnn_runtime", "the binary"]
    for sign, status in ((1, 0), (-1, 42)):
        np.savez("in.npz", np.full((8, 8), sign * 5, np.float32), np.full((8, 8), 3, np.float32))
        output = cli("bisect", "export", "--inputs", "in.npz", status=status).output
    assert "first goes wrong in ttnn, and is still right in ttir" in output


def test_of_several_graphs_one_is_chosen_and_a_stub_is_passed_over(cli):
    zeros = SOURCE.replace("return %1", f"%z = stablehlo.constant dense<0.0> : {T}\nreturn %z")
    files = {"shlo": SOURCE, "shlo_compiler_cleaned": zeros}
    Path("export/irs").mkdir(parents=True)
    for graph, last in enumerate((RIGHT, WRONG)):
        for at, (name, text) in enumerate((files | {"ttir": last}).items()):
            Path(f"export/irs/{name}_17000000000{graph}{at}.mlir").write_text(text)
    with pytest.raises(ttrt.Error, match="2 graphs"):
        bisect("export")
    assert bisect("export", graph=1)
    found = bisect("export", graph=2)
    assert found.first_wrong.name == "ttir"
    assert "a stub" in "".join(found.passed_over.values())


def test_a_failed_binary_is_traced_to_its_stage():
    source, inputs = (
        module('"stablehlo.remainder"'),
        [np.full((8, 8), x, np.float32) for x in (-5, 3)],
    )
    binary = ttrt.load(compile_stablehlo(source).data)
    failed = compare_stages(Source(source), binary, inputs)
    found = wrong_stage(source, binary, inputs, failed, None, None, None)
    assert found == "it first goes wrong in TTNN, and is still right in TTIR"


def test_a_module_agrees_with_itself_although_xla_rounds_the_whole_otherwise():
    """In one piece, XLA adds in bfloat16. Op by op, the sum is wide."""
    module = ttrt.load(b"""
    func.func @main(%x: tensor<64x4096xbf16>) -> tensor<64xbf16> {
      %0 = stablehlo.constant dense<0.0> : tensor<bf16>
      %1 = stablehlo.reduce(%x init: %0) applies stablehlo.add across dimensions = [1]
          : (tensor<64x4096xbf16>, tensor<bf16>) -> tensor<64xbf16>
      %2 = stablehlo.sine %1 : tensor<64xbf16>
      return %2 : tensor<64xbf16>
    }""")
    found = compare_stages(module, module, [np.random.default_rng(0).random((64, 4096))])
    assert found.passed and not any(row.departs for row in found.rows)
