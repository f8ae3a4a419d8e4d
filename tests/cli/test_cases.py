"""Saved cases: `ttrt test`, and the pytest plugin."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import ttrt
from support import PROGRAMS, normal
from ttrt.cases.results import exit_status

pytest_plugins = ["pytester"]


def save_binary(path, op="sin"):
    b = ttrt.Builder()
    b.output(b.op(op, b.input((4, 4))))
    b.save(path)


def record(path):
    save_binary(path)
    assert ttrt.run_case(path, update=True).passed
    return path


def metadata(path):
    with safe_open(path, "np") as file:
        return file.metadata()


def test_a_changed_shard_exits_42_naming_the_case_output_and_device(cli):
    Path("suite").mkdir()
    for file in PROGRAMS.glob("mesh/reduce_scatter_2x4.*"):
        shutil.copy(file, "suite")
    path = "suite/reduce_scatter_2x4.expected.safetensors"
    shards = load_file(path)
    save_file(shards | {"output_0.device_5": -shards["output_0.device_5"]}, path, metadata(path))
    said = cli("test", "suite", PROGRAMS / "core", "--junit", "j.xml", status=42).stdout
    assert "FAIL suite/reduce_scatter_2x4.ttnn\n  output 0, device 5: " in said
    assert "11 passed, 1 failed" in said
    suite = ElementTree.parse("j.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["12", "1", "0"]
    assert "device 5" in suite.find("testcase/failure").get("message")


def test_a_recorded_case_tells_the_axes_of_an_all_reduce_apart(tmp_path):
    for axis, status in ((0, "pass"), (1, "test_error")):
        b = ttrt.Builder((2, 2))
        b.output(b.op("all_reduce", b.input((4, 4)), cluster_axis=axis))
        b.save(tmp_path / "a.ttnn")
        assert ttrt.run_case(tmp_path / "a.ttnn", update=axis == 0).status == status


def test_nothing_to_compare_is_not_a_pass(cli):
    assert "nothing was tested" in cli("test", ".", status=1).stderr
    save_binary("new.ttnn")
    outcome = ttrt.run_case("new.ttnn")
    assert outcome.status == "error" and "ttrt test --update" in outcome.messages[0]


def test_recording_keeps_inputs_and_tolerances(tmp_path):
    case, inputs, expected = (
        tmp_path / f"v1.2.{end}" for end in ("ttnn", "inputs.safetensors", "expected.safetensors")
    )
    save_binary(case)
    assert ttrt.run_case(case, update=True, limits=ttrt.Limits(tolerance=0.125)).passed
    assert metadata(inputs) == {"ttrt_format": "1"} and ttrt.run_case(case).passed

    save_file({"input_0": normal(4, 4)}, inputs)
    save_binary(case, "neg")
    assert ttrt.run_case(case).status == "test_error"
    given = inputs.read_bytes()
    assert ttrt.run_case(case, update=True).passed and inputs.read_bytes() == given
    assert load_file(expected)["output_0"].tolist() == (-normal(4, 4)).tolist()
    assert metadata(expected) == {"ttrt_format": "1", "tolerance": "0.125"}

    unchanged = expected.stat().st_ino
    assert ttrt.run_case(case, update=True).passed and expected.stat().st_ino == unchanged
    inputs.unlink()  # A check never falls back on generated inputs.
    assert "inputs.safetensors: No such file" in ttrt.run_case(case).messages[0]


def test_ctrl_c_during_an_update_leaves_only_whole_files(tmp_path):
    save_binary(tmp_path / "0.ttnn")
    for copy in range(1, 1000):
        (tmp_path / f"{copy}.ttnn").hardlink_to(tmp_path / "0.ttnn")
    command = [sys.executable, "-m", "ttrt_cli", "test", tmp_path, "--update"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (tmp_path / "10.expected.safetensors").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"interrupted\n", 130)
    written = [path for path in tmp_path.iterdir() if path.suffix != ".ttnn"]
    assert all(path.suffix == ".safetensors" and load_file(path) for path in written)


def test_the_pytest_plugin_collects_cases_only_when_asked(pytester):
    def outcomes(*flags):
        return pytester.runpytest_inprocess("-q", *flags).parseoutcomes()

    for name in ("a.ttnn", "deeper/b.ttnn", "._a.ttnn", "ttrt-artifacts/a.ttnn/a.ttnn"):
        save_binary(name)
    assert ttrt.run_case("a.ttnn", update=True).passed
    assert outcomes() == {}
    assert outcomes("--ttrt") == {"passed": 1, "failed": 1}
    assert outcomes("--ttrt-update") == outcomes("--ttrt") == {"passed": 2}


def test_the_pytest_plugin_misses_no_case(pytester):
    for name in ("kept/a.ttnn", "kept/gone.ttnn", "kept/B.TTNN", "kept/known.ttnn", "far/c.ttnn"):
        record(name)
    record("kept/build/hidden.ttnn")
    Path("kept/gone.ttnn").unlink()
    Path("kept/linked").symlink_to("../far")
    Path("kept/broken").symlink_to("../nowhere")
    save_binary("kept/known.ttnn", "cos")
    Path("kept/known.xfail").write_text("cos is not sin")
    done = pytester.runpytest_inprocess("--ttrt", "kept", "-rx")
    assert done.parseoutcomes() == {"passed": 3, "failed": 2, "xfailed": 1, "warnings": 1}
    said = done.stdout.str()
    assert "lost its binary" in said and "cos is not sin" in said and "norecursedirs" in said
    done = pytester.runpytest_inprocess("--ttrt", "kept/a.ttnn")
    assert done.parseoutcomes() == {"passed": 1}


def test_the_gate_misses_no_case_and_keeps_expected_failures(cli):
    for name in ("s/gone.ttnn", "s/A.TTNN", "s/known.ttnn", "s/fixed.ttnn", "far/linked.ttnn"):
        record(name)
    Path("s/gone.ttnn").unlink()
    Path("s/link").symlink_to("../far")
    Path("s/loop").symlink_to(".")
    Path("s/broken").symlink_to("../nowhere")
    save_binary("s/known.ttnn", "cos")
    for name in ("known", "fixed", "never_compiled"):
        Path(f"s/{name}.xfail").write_text("\ufeffthe compiler\r\nswaps sin and cos\r\n")
    said = cli("test", "s", "--junit", "j.xml", status=1).stdout
    assert "7 cases" in said and "2 passed, 3 failed, 2 expected failures" in said
    assert "FAIL s/gone.ttnn\n  the case has lost its binary" in said and "FAIL s/broken" in said
    assert "FAIL s/fixed.ttnn\n  it passes now, so delete s/fixed.xfail" in said
    assert "XFAIL s/known.ttnn\n  the compiler swaps sin and cos\n" in said
    skipped = ElementTree.parse("j.xml").findall(".//skipped")
    assert [each.get("message") for each in skipped] == ["the compiler swaps sin and cos"] * 2


def test_a_cases_files_may_be_named_in_capitals(tmp_path):
    case = record(tmp_path / "A.TTNN")
    (tmp_path / "A.inputs.safetensors").rename(tmp_path / "A.INPUTS.SAFETENSORS")
    (tmp_path / "A.expected.safetensors").rename(tmp_path / "A.expected.SAFETENSORS")
    assert ttrt.run_case(case).passed and ttrt.run_case(case, update=True).passed
    assert len([*tmp_path.iterdir()]) == 3
    save_binary(case, "cos")
    (tmp_path / "A.XFAIL").write_text("a PowerShell echo", "utf-16")
    assert ttrt.run_case(case).messages[0] == "a PowerShell echo"


def test_an_expected_failure_needs_a_reason_and_is_never_recorded(tmp_path):
    case = record(tmp_path / "a.ttnn")
    right = (tmp_path / "a.expected.safetensors").read_bytes()
    save_binary(case, "cos")
    (tmp_path / "a.xfail").write_text("\n")
    assert "says why" in ttrt.run_case(case).messages[0] and not ttrt.run_case(case).passed
    (tmp_path / "a.xfail").write_text("wrong op")
    outcome = ttrt.run_case(case, update=True)
    assert outcome.passed and outcome.status == "xfail" and exit_status([outcome]) == 0
    assert (tmp_path / "a.expected.safetensors").read_bytes() == right


@pytest.mark.parametrize("part", ["inputs", "expected"])
@pytest.mark.parametrize("target", ["unmounted/file", "a.{}.safetensors", None])
def test_a_file_that_cannot_be_read_is_not_recorded_anew(tmp_path, part, target):
    case = record(tmp_path / "a.ttnn")
    path = tmp_path / f"a.{part}.safetensors"
    path.unlink()
    if target:
        path.symlink_to(target.format(part))
    else:
        path.write_text("version https://git-lfs.github.com/spec/v1\n")
    before = {file: file.lstat().st_ino for file in tmp_path.iterdir()}
    outcome = ttrt.run_case(case, update=True)
    assert outcome.status == "error" and path.name in outcome.messages[0]
    assert {file: file.lstat().st_ino for file in tmp_path.iterdir()} == before


def test_a_folder_that_cannot_be_listed_is_an_error(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if Path(path).name == "locked":  # Permissions would not stop root.
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path)

    save_binary(tmp_path / "a.ttnn")
    (tmp_path / "locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(ttrt.Error, match="locked: Permission denied"):
        ttrt.run_cases([tmp_path])


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    record(tmp_path / "a.ttnn")
    script = (
        "import sys, ttrt\nprint([o.passed for o in ttrt.run_cases(['.'])], 'torch' in sys.modules)"
    )
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"[True] False\n", b"")


@pytest.mark.parametrize(
    ("values", "said"),
    [([-1, -2], "output 0 is all NaN"), ([], "output 0 is empty"), ([-1, 2], "1 of 2 values NaN")],
)
def test_recording_refuses_outputs_that_show_nothing_and_flags_odd_ones(tmp_path, values, said):
    b = ttrt.Builder()
    b.output(b.op("sqrt", b.input((len(values),))))
    b.save(tmp_path / "a.ttnn")
    save_file({"input_0": np.float32(values)}, tmp_path / "a.inputs.safetensors")
    outcome = ttrt.run_case(tmp_path / "a.ttnn", update=True)
    assert said in outcome.messages[0]
    assert outcome.passed == (tmp_path / "a.expected.safetensors").exists() == (2 in values)
