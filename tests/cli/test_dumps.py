"""TTNN text, wherever a command takes a binary."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ttrt
from support import DATA, PROGRAMS, normal
from ttrt.cases.search import find_cases

CASE = PROGRAMS / "core" / "embedding"
OTHER_STAGES = {
    "model.ttir.mlir": 'module { %0 = "ttir.abs"(%1) }',
    "shlo_1.mlir": "module { %0 = stablehlo.abs %1 }",
}


@pytest.fixture
def dumps(cli):
    """A case whose program is text, among the dumps of its earlier stages."""
    Path("d").mkdir()
    Path("d/model.mlir").write_text(ttrt.load(f"{CASE}.ttnn").source)
    for part in ("inputs", "expected"):
        shutil.copy(f"{CASE}.{part}.safetensors", f"d/model.{part}.safetensors")
    for name, text in OTHER_STAGES.items():
        Path("d", name).write_text(text)


@pytest.mark.parametrize("command", ["run", "read", "check", "perf"])
def test_a_folder_gives_its_ttnn_text_alone(cli, dumps, command):
    done = cli(command, "d")
    assert "d/model.mlir" in done.stdout
    assert "passed over 2 of its MLIR files: an earlier stage of a program" in done.stderr


def test_a_folder_of_lit_tests_runs_what_it_can_and_counts_the_rest(cli):
    abs = """func.func @f(%0: tensor<2xf32>) -> tensor<2xf32> {
      %1 = "ttir.abs"(%0) : (tensor<2xf32>) -> tensor<2xf32>
      return %1 : tensor<2xf32>
    }"""
    texts = {
        "abs": "// RUN: ttmlir-opt %s\n" + abs,
        "late": ttrt.load(f"{CASE}.ttnn").source,
        "wrong": "// RUN: not ttmlir-opt %s\n" + abs,
        "kernel": abs.replace("ttir.", "d2m."),
        "patterns": '// CHECK: "ttir.abs"',
    }
    Path("lit").mkdir()
    for name, text in texts.items():
        Path("lit", f"{name}.mlir").write_text(text)
    done = cli("run", "lit")
    assert done.stdout.endswith("2 passed, 0 failed\n")
    assert done.stderr.startswith(
        "note: lit: passed over 3 of its MLIR files: TTMetal, which ttrt does not run (1); "
        "no module (1); a test that expects an error (1)"
    )
    Path("lit/late.mlir").unlink()
    assert "1 recorded" in cli("test", "lit", "--update").stdout
    assert ttrt.run_case("lit/abs.mlir").passed


def test_text_is_run_checked_and_compared_as_its_binary_is(cli, dumps):
    assert find_cases(["d"]) == ["d/model.mlir"] and ttrt.run_case("d/model.mlir").passed
    assert "all of them are equal" in cli("diff", f"{CASE}.ttnn", "d/model.mlir").stdout


def test_dumps_beside_a_binary_are_left_out_with_a_note(dumps):
    notes = []
    shutil.copy(f"{CASE}.ttnn", "d/model.ttnn")
    for name in ("model.ttnn.mlir", "ttnn_1.mlir"):
        shutil.copy("d/model.mlir", f"d/{name}")
    assert find_cases(["d"], notes.append) == ["d/model.ttnn"]
    assert [note.split()[0] for note in notes] == [
        *("d/model.mlir", "d/model.ttnn.mlir", "d/ttnn_1.mlir", "d:")
    ]
    assert find_cases(["d"], recording=True) == ["d/model.ttnn", "d/ttnn_1.mlir"]


def test_text_that_cannot_be_read_is_not_passed_over(cli, dumps):
    Path("d/model.mlir").write_text("version https://git-lfs.github.com/spec/v1\n")
    (case,) = find_cases(["d"])
    assert "Git LFS pointer" in ttrt.run_case(case).messages[0]
    Path("d/moved.mlir").symlink_to("nowhere")
    assert "d/moved.mlir: No such file" in cli("run", "d", status=1).stderr


def test_inputs_and_expected_outputs_may_be_whole_tensors(cli):
    x, w = normal(2, 8), normal(8, 3)
    np.savez("in.npz", args_0=x, w=w)
    command = "run", DATA / "dumps" / "sharded_2025.mlir", "--inputs", "in.npz", "--expected"
    np.savez("right.npz", x @ w, -x)
    assert cli(*command, "right.npz").stdout.endswith("PASS\n")
    np.savez("wrong.npz", x @ w, np.hstack([-x[:, :4], x[:, 4:]]))
    assert "output 1, device 1: " in cli(*command, "wrong.npz", status=42).stdout
