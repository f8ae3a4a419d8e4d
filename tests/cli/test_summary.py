"""What `ttrt run` and `ttrt diff` print."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import ttrt
from support import normal

X = normal(16, 64)
# As torch-xla writes it: the library's frames come first, and fill more than a line.
LIBRARY = "/opt/venv/lib/python3.11/site-packages/transformers/activations.py:170|forward|"
LOCATION = f"aten__tanh|{LIBRARY * 3}/home/user/model.py:47|forward|/home/user/train.py:9|main"


def save_binary(path, op, outputs=1):
    b = ttrt.Builder()
    y = b.op(op, b.op("neg", b.input(X.shape, name="pixels"), location="a"), location=LOCATION)
    b.output(*(b.op("neg", y, location=f"out{index}") for index in range(outputs)))
    b.save(path)


def lines_of(done):
    lines = done.output.splitlines()
    assert all(len(line) <= 100 for line in lines if not line.startswith("    ttrt "))
    return lines


@pytest.fixture
def run(cli):
    save_file({"pixels": X}, "in")
    return lambda *flags, **how: cli("run", *flags, "--inputs", "in", **how)


def test_a_binary_that_departs_from_its_source_is_called_that_first(run):
    save_binary("m.ttnn", "sin")
    save_file({"output_0": np.tanh(X)}, "want")
    lines = lines_of(run("m.ttnn", "--expected", "want", "--compare", status=42))
    assert lines[1].startswith("  the binary computes something other than its source")
    assert lines[-1] == "  FAIL" and not any("(sin)" in line for line in lines)
    (entry,) = json.loads(Path("run_results.json").read_text())
    assert entry["exception"].startswith("the binary computes something other than its source")
    assert lines_of(run("m.ttnn", "--expected", "want", status=42))[1].startswith("  output 0: ")


def test_the_cause_leads_with_the_users_own_line(cli, run):
    folder = "a-folder-with-a-long-name/" * 3
    for op in ("tanh", "sin"):
        save_binary(f"{folder}{op}.ttnn", op)
    run(f"{folder}tanh.ttnn", "--save-intermediates", "ops")
    lines = lines_of(run(f"{folder}sin.ttnn", "--expected-intermediates", "ops", status=42))
    assert lines[0] == f"{folder}sin.ttnn:" and lines[1].startswith("  ran program main (3 ops)")
    assert lines[2].startswith("  op 1 (sin) at model.py:47 is the cause")
    lines = lines_of(cli("diff", f"{folder}tanh.ttnn", f"{folder}sin.ttnn", status=42))
    assert "model.py:47: ttnn.sin (op 1)" in lines[2] and "site-packages" not in "".join(lines)


def test_the_source_names_the_line_at_fault_or_clears_the_binary(run):
    pytest.importorskip("jax")
    Path("m.mlir").write_text("""
        func.func public @main(%x: tensor<16x64xf32>) -> tensor<16x64xf32> {
          %0 = stablehlo.negate %x : tensor<16x64xf32>
          %1 = stablehlo.tanh %0 : tensor<16x64xf32> loc("/home/user/model.py":47:8)
          %2 = stablehlo.negate %1 : tensor<16x64xf32>
          return %2 : tensor<16x64xf32>
        }""")
    flags = "m.ttnn", "--source", "m.mlir", "--report", "r.html"
    save_binary("m.ttnn", "sin")
    assert "model.py:47" in lines_of(run(*flags, status=42))[1]
    assert '"focus":{"step":' in Path("r.html").read_text()
    assert "ttnn.sin (op 1) departs" in run(*flags, "--arithmetic", "chip", status=42).stdout

    save_binary("m.ttnn", "tanh")
    assert lines_of(run(*flags))[-1] == "  PASS"
    save_file({"output_0": X}, "want")
    lines = lines_of(run(*flags, "--expected", "want", "--compare", status=42))
    assert lines[1].startswith("  the binary agrees with its source, but not with the expected")


def test_many_outputs_are_counted_and_the_worst_comes_first(run):
    save_binary("m.ttnn", "tanh", outputs=60)
    scales = {7: 1.1, 50: 3.0, **dict.fromkeys(range(20, 24), 1.5)}
    save_file({f"output_{at}": np.tanh(X) * scales.get(at, 1) for at in range(60)}, "want")
    lines = lines_of(run("m.ttnn", "--expected", "want", status=42))
    assert lines[1].startswith("  output 50: ") and len(lines) < 45
    assert {"  2 more outputs failed: 7, 23", "  54 more outputs passed"} < set(lines)
    assert "  52 more outputs, none with NaN or Inf" in lines_of(run("m.ttnn"))


def test_inputs_go_by_name_and_may_come_from_several_files(cli):
    b = ttrt.Builder()
    b.output(b.op("subtract", b.input((2,), name="tokens"), b.input((2,), name="norm.bias")))
    b.save("m.ttnn")
    save_file({"norm.bias": np.float32([1, 2])}, "weights")
    np.savez("case.npz", tokens=[10, 30])
    np.save("want.npy", np.float32([9, 28]))
    files = "--inputs", "weights", "--inputs", "case.npz"
    said = cli("run", "m.ttnn", *files, "--expected", "want.npy", "--print-input").stdout
    assert "2 inputs: weights, case.npz" in said and "input 1 (norm.bias), device 0" in said
    assert "all of them are equal" in cli("diff", "m.ttnn", "m.ttnn", *files).stdout
    np.savez("case.npz", token=[10, 30])
    assert "did you mean tokens?" in cli("run", "m.ttnn", *files, status=1).stderr
