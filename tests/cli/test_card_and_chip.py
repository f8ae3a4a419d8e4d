"""`--strict` and `--arithmetic`, on the commands that run programs."""

import json
from pathlib import Path

import pytest
from safetensors import safe_open

import ttrt

pytest_plugins = ["pytester"]


def arithmetic_of(path):
    with safe_open(path, "np") as file:
        return file.metadata().get("arithmetic")


@pytest.fixture
def refused(cli, tmp_path):
    """A recorded case whose matmul has a row-major operand."""
    b = ttrt.Builder()
    x = b.input((32, 32), "bfloat16", "row_major")
    b.output(b.op("matmul", x, b.input((32, 32), "bfloat16"), location="model.py:4"))
    b.save("m.ttnn")
    assert ttrt.run_case("m.ttnn", update=True).passed
    return tmp_path / "m.ttnn"


def test_a_run_mentions_the_cards_warnings_and_fails_only_if_strict(cli, refused):
    flags = "m.ttnn", "--inputs", "m.inputs.safetensors", "--expected", "m.expected.safetensors"
    (warning,) = (line for line in cli("run", *flags).stdout.splitlines() if "card" in line)
    assert warning.startswith("  warning: a card would refuse") and "model.py:4" in warning
    done = cli("run", *flags, "--strict", "--report", "r.html", status=1)
    assert "a card would refuse" in done.stderr and done.stdout.endswith("FAIL\n")
    (entry,) = json.loads(Path("run_results.json").read_text())
    assert entry["result"] == "error" and entry["card_warnings"][0]["op"] == "matmul"
    assert '"passed":false' in Path("r.html").read_text()


def test_a_case_mentions_them_and_fails_only_if_strict(refused):
    outcome = ttrt.run_case("m.ttnn")
    assert outcome.passed and not outcome.messages and "would refuse" in outcome.warnings[0]
    outcome = ttrt.run_case("m.ttnn", strict=True)
    assert outcome.status == "error" and "would refuse" in outcome.messages[0]


def test_a_suite_takes_both_flags(cli, refused, pytester):
    case = str(refused)
    for flags, result in (([], "passed"), (["--ttrt-strict"], "failed")):
        assert pytester.runpytest_inprocess("--ttrt", case, *flags).parseoutcomes() == {result: 1}
    assert "choose from" in str(pytester.runpytest("--ttrt", case, "--ttrt-arithmetic=x").stdout)
    said = cli("test", case, "--strict", "--arithmetic", "chip", status=1).stdout
    assert "a card would refuse" in said and "1 case in the chip's arithmetic: 0 exact" in said


@pytest.fixture
def product(cli):
    b = ttrt.Builder()
    b.output(b.op("matmul", b.input((32, 32)), b.input((32, 32)), location="product"))
    b.save("m.ttnn")


def test_a_case_keeps_the_arithmetic_that_it_was_recorded_in(product):
    def check(**options):
        return ttrt.run_case("m.ttnn", **options)

    low, exactly = "chip fidelity=LoFi", ttrt.Limits(tolerance=0)
    assert check(update=True, arithmetic=low, limits=exactly).passed and check().passed
    assert check(update=True).passed and arithmetic_of("m.expected.safetensors") == low
    other = check(arithmetic="torch")
    assert other.status == "test_error" and other.messages[-1].endswith(low)
    assert check(update=True, arithmetic="torch").passed and check().passed
    assert arithmetic_of("m.expected.safetensors") is None


def test_saved_outputs_keep_their_arithmetic_and_overrides(cli, product):
    chip = "--arithmetic", "chip", "--override", "fidelity=LoFi@matmul"
    cli("run", "m.ttnn", *chip, "--save-outputs", "out")
    assert arithmetic_of("out") == "chip fidelity=LoFi@matmul"
    check = "run", "m.ttnn", "--expected", "out", "--tolerance", 0
    assert "chip fidelity=LoFi@matmul" in cli(*check).stdout
    cli(*check, "--arithmetic", "chip", "--override", "fidelity=HiFi4", status=42)
    cli("run", "m.ttnn", *chip, "--save-outputs", "out.npz")
    assert "all of them are equal" in cli("diff", "m.ttnn", "m.ttnn", *chip).stdout


def test_a_run_counts_its_modelled_ops_and_ranks_them(cli):
    b = ttrt.Builder()
    x = b.op("add", b.input((32, 32)), b.input((32, 32)), location="model.py:1")
    b.output(b.op("matmul", x, b.input((32, 32)), location="model.py:2"))
    b.save("m.ttnn")
    chip = "--arithmetic", "chip", "--override", "fidelity=LoFi", "--override", "fidelity=LoFi@sum"
    done = cli("run", "m.ttnn", *chip, "--compare", "--report", "r.html", status=42)
    first = done.stdout.partition("by themselves, these ops cause")[2].splitlines()[1]
    assert first.endswith("op 1 (matmul) at model.py:2") and "2 computing ops" in done.stdout
    assert done.stderr.count("chooses no op") == 1 and "fidelity=LoFi@sum" in done.stderr
    (entry,) = json.loads(Path("run_results.json").read_text())
    assert entry["arithmetic_ops"] == {"exact": 1, "approximate": 1, "not modelled": 0}
    assert '"effects":[{"name":"matmul"' in Path("r.html").read_text()


@pytest.mark.parametrize("command", ["run m.ttnn", "test m.ttnn", "diff m.ttnn m.ttnn"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--arithmetic card", "choose from torch, chip, exact"),
        ("--override fidelity=LoFi", "--override needs --arithmetic chip"),
        ("--arithmetic chip --override fidelity=Hi", "choose from LoFi"),
    ],
)
def test_a_wrong_arithmetic_is_bad_usage(cli, command, flags, cause):
    assert cause in cli(*command.split(), *flags.split(), status=2).stderr


def test_the_shortest_prefixes_keep_their_flags(cli, product):
    cli("run", "m.ttnn", "--save-artifacts", "--ar", "kept", "--o", 2, "--ari", "torch")
    assert Path("kept/m.ttnn").is_dir()
