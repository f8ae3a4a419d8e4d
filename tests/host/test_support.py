"""`check`, `run` and the memory profile agree on what a binary's host code needs."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import ttrt
from support import DATA, normal
from ttrt_cli.main import cli

X = normal(4)
NEGATION = """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "ttir.neg"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}"""
UNKNOWN = NEGATION.replace("neg", "unknown")


@pytest.mark.parametrize(
    ("text", "library", "host_code", "said"),
    [
        (NEGATION, None, "text", "needs host code for 1 op, which runs from its text"),
        (NEGATION, b"a library", "text", "runs from its text with no flag"),
        ("", b"a library", "native", "`run` refuses it without --allow-native-code"),
        (UNKNOWN, b"a library", "native", "ttir.unknown"),
        ("", None, None, "the file has no text for its host function"),
        (UNKNOWN, None, None, "ttir.unknown"),
    ],
)
def test_check_foretells_the_run(hosting, tmp_path, monkeypatch, text, library, host_code, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.ttnn").write_bytes(hosting(text, [X], [X], library=library).data)
    checked, ran = (CliRunner().invoke(cli, [command, "a.ttnn"]) for command in ("check", "run"))
    assert said in " ".join(checked.output.split())
    assert (checked.exit_code, ran.exit_code) == (host_code is None, host_code != "text")
    assert ("--allow-native-code" in ran.output) == (host_code == "native")
    (entry,) = json.loads((tmp_path / "check_results.json").read_text())
    assert entry.get("host_code") == host_code


def test_check_reads_host_code_without_torch(tmp_path):
    script = "import sys, ttrt_cli.main as m; m.cli(sys.argv[1:], standalone_mode=False); "
    script += "assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "check", DATA / "awkward" / "missing_host_code.ttnn"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "needs host code for 2 ops" in done.stdout and done.returncode == 0, done.stderr


def test_text_is_preferred_to_a_library_even_where_that_is_allowed(hosting, monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", pytest.fail)
    binary = hosting(NEGATION, [X], [X], library=b"a library")
    (y,) = ttrt.open_mesh(allow_native_code=True).submit(binary, [X])
    assert y.to_torch().tolist() == (-X).tolist()


def test_a_memory_profile_needs_no_native_code_and_a_submit_is_refused_at_once(hosting):
    class Unreached(ttrt.Hook):
        before_program = pytest.fail

    binary, mesh = hosting("", [X], [X], library=b"a library"), ttrt.open_mesh()
    assert [sample.op.name for sample in ttrt.profile_memory(mesh, binary).samples] == ["cpu"]
    with pytest.raises(ttrt.UnsupportedError, match="--allow-native-code"):
        mesh.submit(binary, [X], hooks=[Unreached()])
