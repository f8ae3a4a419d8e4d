"""`ttrt extract` with no source. tests/frameworks has the rest."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import ttrt
from support import PROGRAMS, normal


@pytest.fixture
def chain(cli):
    """-exp(x) + x, and then a lookup that fails."""
    builder = ttrt.Builder()
    x = builder.input((2, 3))
    total = builder.op("add", builder.op("neg", builder.op("exp", x)), x)
    ids = builder.input((1, 2), "uint32", "row_major")
    builder.output(total, builder.op("embedding", ids, builder.input((4, 32), "bfloat16")))
    builder.save("chain.ttnn")
    inputs = normal(2, 3), np.array([[0, 9]], np.uint32), normal(4, 32)
    save_file({f"input_{at}": each for at, each in enumerate(inputs)}, "in.safetensors")
    return "chain.ttnn", "--inputs", "in.safetensors"


def test_a_range_gets_its_real_operands_although_a_later_op_fails(cli, chain):
    cli("run", *chain, status=1)
    first = next(op.index for op in ttrt.load(chain[0]).programs[0].ops if op.name == "neg")
    cli("extract", *chain, "--ops", f"{first}:{first + 1}", "-o", "suite/cut")
    x, inputs = normal(2, 3), load_file("suite/cut.inputs.safetensors")
    np.testing.assert_allclose([inputs["input_0"], inputs["input_1"]], [np.exp(x), x], 1e-6)
    (expected,) = load_file("suite/cut.expected.safetensors").values()
    np.testing.assert_allclose(expected, x - np.exp(x), 1e-5)
    cli("test", "suite")


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("models/llama_tensor_parallel_2x4", "all_reduce"),
        ("extra/cache_updates", "paged_update_cache"),
        ("models/gpt2_traced", "capture_or_execute_trace"),
        ("models/llama_cached_weights", "load_cached"),
        ("models/gpt2_traced", "matmul"),
    ],
)
def test_an_op_of_a_real_program_is_a_case_by_itself(cli, case, name):
    path = PROGRAMS / f"{case}.ttnn"
    op = next(op for each in ttrt.load(path).programs for op in each.ops if op.name == name)
    inputs = path.with_suffix(".inputs.safetensors")
    cli("extract", path, "--inputs", inputs, "--function", op.program, "--ops", op.index, "-o", "a")
    names = [each.name for each in ttrt.load("a.ttnn").programs[0].ops]
    assert [each for each in names if each != "get_device"] == [name]
    assert ttrt.run_case("a.ttnn").passed


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("--ops", "2:99", "-o", "cut"), 1, "ops, numbered from 0"),
        (("--ops", "2:1", "-o", "cut"), 2, "the first and the last"),
        (("--ops", "1", "-o", "cut", "--function", "other"), 1, "has no program 'other'"),
        (("--ops", "1", "-o", "chain"), 2, "which this command reads"),
        (("--ops", "1", "-o", "suite/"), 1, "is a folder"),
    ],
)
def test_a_bad_request_writes_nothing(cli, chain, flags, status, message):
    assert message in cli("extract", *chain, *flags, status=status).output
    assert sorted(path.name for path in Path().iterdir()) == ["chain.ttnn", "in.safetensors"]
