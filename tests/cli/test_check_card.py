"""The card's warnings in `ttrt check`."""

import json
from pathlib import Path

import ttrt


def save_integer_exps(count, *, unsupported=False):
    b = ttrt.Builder()
    x = b.input((4, 4), "int32")
    for line in range(count):
        b.output(b.op("exp", x, location=f"model.py:{line + 1}"))
    if unsupported:
        b.add("dump_tensor", x, file_path="x")
    b.save("b.ttnn")


def test_warnings_fail_only_with_strict(cli):
    save_integer_exps(1)
    said = cli("check", "b.ttnn").stdout
    for part in ("warning: exp: `input` must be float32", "ttnn 0.81.1", "model.py:1", "Typecast"):
        assert part in said
    assert "b.ttnn: a card would refuse op 0 (exp) at model.py:1; 1 program, 1 op, 1 card" in said
    assert ": ok" not in said
    failed = cli("check", "b.ttnn", "--strict", status=1)
    assert "a card would refuse op 0 (exp) at model.py:1" in failed.stderr


def test_strict_passes_a_program_with_no_warning(cli):
    save_integer_exps(0)
    assert "warning" not in cli("check", "b.ttnn", "--strict").output


def test_a_rule_is_said_once_with_every_op_that_breaks_it(cli):
    save_integer_exps(8)
    said = cli("check", "b.ttnn").stdout
    assert said.count("must be float32") == 1
    assert all(f"model.py:{line}" in said for line in range(1, 9))
    (entry,) = json.loads(Path("check_results.json").read_text())
    assert [warning["op_index"] for warning in entry["card_warnings"]] == list(range(8))


def test_an_unsupported_op_hides_no_warning(cli):
    save_integer_exps(1, unsupported=True)
    said = cli("check", "b.ttnn", status=1).stdout
    assert "warning: exp" in said and "dump_tensor" in said


def test_a_program_that_does_not_fit_is_told_why_and_is_not_ok(cli):
    b = ttrt.Builder()
    weights = [b.input((32768, 32768), name=f"layers.{n}.weight") for n in range(4)]
    for weight in weights:
        b.output(b.op("matmul", b.input((32, 32768)), weight))
    b.save("b.ttnn")
    said = cli("check", "b.ttnn").stdout
    assert "4 x layers.*.weight" in said and "too much" in said and ": ok" not in said
    (entry,) = json.loads(Path("check_results.json").read_text())
    memory = entry["memory"]["main"]
    assert memory["fits"] is False and memory["dram"]["kinds"]["weights"] == 4 * 4 * 32768**2
