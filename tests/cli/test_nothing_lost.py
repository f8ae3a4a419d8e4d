"""No command replaces a file that it reads, or one binary's files with another's."""

from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import ttrt
from support import normal

X = normal(4, 6)


def save_binary(path, op="neg"):
    b = ttrt.Builder()
    b.output(b.op(op, b.input(X.shape)))
    b.save(path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "run a.ttnn --inputs in --save-outputs in",
        "run a.ttnn --inputs weights --inputs in --save-intermediates ./in",
        "run a.ttnn --inputs in --save-outputs link",
        "run a.ttnn --inputs in --log-file hard",
        "run a.ttnn --inputs folder --save-outputs folder/input_0.npy",
        "run a.ttnn --expected in --save-outputs in",
        "run a.ttnn --expected-intermediates in --save-intermediates in",
        "run . --report a.ttnn",
        "run a.ttnn --result-file a.ttnn",
        "perf a.ttnn --inputs in --log-file in",
        "diff a.ttnn a.ttnn --inputs in --report in",
        "diff a.ttnn a.ttnn --report a.ttnn",
        "read a.ttnn --json a.ttnn",
        "read a.ttnn --read-file a.ttnn",
        "check a.ttnn --log-file a.ttnn",
        "test . --junit a.ttnn",
        "test . --junit a.expected.safetensors",
    ],
)
def test_an_output_flag_may_not_replace_a_file_that_is_read(cli, command):
    save_binary("a.ttnn")
    for name in ("in", "weights", "a.expected.safetensors"):
        save_file({"input_0": X}, name)
    Path("link").symlink_to("in")
    Path("hard").hardlink_to("in")
    Path("folder").mkdir()
    np.save("folder/input_0.npy", X)
    before = contents()
    said = cli(*command.split(), status=2).stderr
    assert f"{command.split()[-2]} would replace" in said and "which this command reads" in said
    assert contents() == before


def test_two_flags_may_not_write_one_file(cli):
    save_binary("a.ttnn")
    said = cli("run", "a.ttnn", "--save-outputs", "f", "--report", "./f", status=2).stderr
    assert "--save-outputs and --report would both write" in said


def test_result_files_and_artifacts_spare_what_is_read(cli):
    save_binary("a.ttnn")
    save_file({"input_0": X}, "run_results.json")
    cli("run", "a.ttnn", "--inputs", "run_results.json", "--save-artifacts")
    assert ttrt.read_inputs("run_results.json", ttrt.load("a.ttnn"))[0].tolist() == X.tolist()
    folder = "ttrt-artifacts/a.ttnn/run/program_0"
    saved = {path: data for path, data in contents().items() if path.suffix in (".pt", ".ttnn")}
    save_binary("a.ttnn", "abs")
    said = cli("run", "a.ttnn", "--expected", folder, "--clean-artifacts", status=2).stderr
    assert "--clean-artifacts would delete" in said
    said = cli("run", "a.ttnn", "--expected", folder, "--save-artifacts", status=1).stderr
    assert "--save-artifacts would replace" in said
    assert all(path.read_bytes() == saved[path] for path in Path(folder).iterdir())


@pytest.mark.parametrize("command", ["run", "perf", "read", "check"])
def test_binaries_of_one_name_keep_their_own_artifacts(cli, command):
    paths = "one/model.ttnn", "two/model.ttnn"
    for path, op in zip(paths, ("neg", "abs"), strict=True):
        save_binary(path, op)
    said = cli(command, "one", "two", "--save-artifacts").stderr
    assert "two/model.ttnn has its artifacts in model~2.ttnn" in said
    for path, name in zip(paths, ("model.ttnn", "model~2.ttnn"), strict=True):
        assert Path("ttrt-artifacts", name, name).read_bytes() == Path(path).read_bytes()


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.npz", lambda path: np.load(path)["output_0"]),
        ("out.NPY", np.load),
        ("out.pth", lambda path: torch.load(path)["output_0"]),
    ],
)
def test_outputs_are_saved_as_the_extension_says(cli, name, read):
    save_binary("a.TTNN")
    torch.save(torch.arange(24, dtype=torch.int16).view(4, 6), "in.PTH")
    cli("run", ".", "--inputs", "in.PTH", "--save-outputs", name)
    assert read(name).ravel().tolist() == list(range(0, -24, -1))
    assert "PASS" in cli("run", ".", "--inputs", "in.PTH", "--expected", name).stdout


@pytest.mark.parametrize("name", ["ttrt_report.xml", "run_results.json", "query_results.json"])
@pytest.mark.parametrize("as_link", [False, True])
def test_a_file_that_nobody_asked_for_replaces_none_of_the_users(cli, name, as_link):
    save_binary("a.ttnn")
    Path("thesis" if as_link else name).write_text("years of work")
    if as_link:
        Path(name).symlink_to("thesis")
    assert "ttrt did not write" in cli("run", "a.ttnn").stderr
    assert Path(name).read_text() == "years of work" and Path(name).is_symlink() == as_link


@pytest.mark.parametrize("command", ["run", "read", "check"])
def test_earlier_result_files_are_replaced(cli, command):
    save_binary("a.ttnn")
    save_binary("b.ttnn")
    cli(command, "a.ttnn")
    assert not cli(command, "b.ttnn").stderr
    for name in ("ttrt_report.xml", f"{command}_results.json"):
        assert "b.ttnn" in Path(name).read_text()


def test_artifacts_are_not_written_through_a_link(cli):
    save_binary("a.ttnn")
    Path("thesis").write_text("years of work")
    Path("ttrt-artifacts/a.ttnn/perf").mkdir(parents=True)
    Path("ttrt-artifacts/a.ttnn/perf/trace.json").symlink_to(Path("thesis").absolute())
    assert "a link is in the way" in cli("perf", "a.ttnn", status=1).stderr
    assert Path("thesis").read_text() == "years of work"
