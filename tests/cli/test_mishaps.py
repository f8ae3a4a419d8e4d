"""Awkward paths, wrong files, failing writes, and hostile text in a binary."""

import csv
import errno
import json
import os
import pty
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import ttrt
from support import PROGRAMS, normal
from ttrt.commands.artifacts import file_name
from ttrt.files import replacing

TTRT = [sys.executable, "-m", "ttrt_cli"]
LLAMA = PROGRAMS / "models" / "llama.ttnn"
HOSTILE = "=1+1,\n../../../up\\\x1b[2J\x9b\x00\u202e\uffff]]></a>[/red]"


def sine(**options):
    b = ttrt.Builder()
    b.output(b.op("sin", b.input((64, 64)), **options))
    return b


@pytest.mark.parametrize("name", ["my models/naïve 模型.v2", "[a]*", os.fsdecode(b"caf\xe9")])
def test_any_path_will_do(cli, name):
    sine().save(f"{name}.ttnn")
    out = f"{name}.out" if name.isprintable() else "out"  # safetensors opens only UTF-8 paths.
    cli("run", f"{name}.ttnn", "--save-outputs", out, "--log-file", f"{name}.log")
    flags = "--expected", out, "--report", f"{name}.html", "--save-artifacts"
    assert "PASS" in cli("run", ".", *flags, "--artifact-dir", name).stdout
    assert json.loads(Path("run_results.json").read_text())[0]["file_path"] == f"{name}.ttnn"
    assert ElementTree.parse("ttrt_report.xml").getroot().get("tests") == "1"


@pytest.mark.parametrize("command", ["run", "read", "check", "perf", "diff"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "the file is empty"),
        (b"\0" * 8 + b"TTM0" + b"\0" * 20, "a TTMetal binary"),
        (b"module { %0 = stablehlo.abs %1 }", "not valid StableHLO"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (LLAMA.read_bytes()[:5000], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_kind_of_file_gets_one_sentence(cli, command, content, cause):
    if content is not None:
        Path("x.ttnn").write_bytes(content)
    said = cli(command, *["x.ttnn"] * (2 if command == "diff" else 1), status=1).output
    assert said.startswith("error: x.ttnn: ") and cause in said and said.count("\n") == 1


def test_a_read_only_folder_fails_only_files_that_were_asked_for(cli, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    sine().save("sine.ttnn")
    monkeypatch.setattr(Path, "write_bytes", refuse)  # Permissions would not stop root.
    done = cli("run", "sine.ttnn", "--compare")
    assert "PASS" in done.stdout and done.stderr.count("Read-only file system") == 1
    assert "cannot write r.json" in cli("run", ".", "--result-file", "r.json", status=1).stderr


@pytest.mark.parametrize("flag", ["--save-outputs", "--save-intermediates", "--report"])
def test_a_full_disk_leaves_the_old_file(cli, flag):
    sine().save("sine.ttnn")
    Path("kept").write_text("old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, before[1]))
    try:
        said = cli("run", "sine.ttnn", flag, "kept", status=1).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert said.startswith("error: cannot write kept: ")
    assert Path("kept").read_text() == "old" and not [*Path().glob(".*")]


def test_an_interrupted_write_leaves_the_old_file_and_a_whole_one_keeps_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with suppress(KeyboardInterrupt), replacing(link) as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert target.read_text() == "old" and len([*tmp_path.iterdir()]) == 2
    with replacing(link) as scratch:
        scratch.write_text("new")
    assert target.read_text() == "new" and target.stat().st_mode & 0o777 == 0o640


def test_a_closed_pipe_costs_neither_files_nor_the_exit_status(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*TTRT, "read", LLAMA], cwd=tmp_path, stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == 0 and (tmp_path / "read_results.json").exists()


@pytest.mark.parametrize(
    ("redirection", "status", "said"),
    [(">&-", 0, ""), (">/dev/full", 1, "error: standard output: No space left on device\n")],
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_failing_standard_output_gives_no_traceback(tmp_path, redirection, status, said):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *TTRT, "query"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, said)


@pytest.fixture
def hostile(cli, save_with_goldens):
    """A binary that fails its golden, with HOSTILE as its program's name and its op's location."""
    b, x = sine(), normal(1, 64, 64)
    b.name = b._ops[0].location = HOSTILE
    save_with_goldens(b, "h.ttnn", {"input_0": x, HOSTILE: np.cos(x)})


def test_hostile_text_stays_text(cli, hostile, tmp_path):
    flags = "--enable-golden", "--artifact-dir", "a/b", "--log-file", "log"
    said = cli("run", "h.ttnn", *flags, "--save-artifacts", "--save-golden-tensors", status=42)
    assert "../../../up" in ElementTree.parse("ttrt_report.xml").find(".//failure").text
    (saved,) = tmp_path.rglob("*_golden.pt")
    assert saved.parent == tmp_path / "a/b/h.ttnn/run/program_0" and saved.name.isprintable()

    texts = [said.output, Path("log").read_text(), cli("perf", "h.ttnn", *flags, status=42).output]
    texts += [cli("read", "h.ttnn", *more).output for more in ([], ["--json", "-"])]
    assert all("up" in text and text.replace("\n", "").isprintable() for text in texts)
    with Path("a/b/h.ttnn/perf/ops_perf_results.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["LOC"].startswith("'=1+1,\\n../") and row["CONST_EVAL_OP"] == "false"


def test_hostile_text_cannot_drive_a_terminal(hostile):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "300"}
    assert subprocess.run([*TTRT, "read", "h.ttnn"], stdout=theirs, env=env).returncode == 0
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert "─".encode() in shown and shown.count(rb"\x1b[2J") == shown.count(b"[/red]") == 2
    assert b"\x1b[2J" not in shown


@pytest.mark.parametrize("text", ["", ".", "..", "/etc", "a/../..", "é" * 500, "\ud800", HOSTILE])
def test_any_text_becomes_one_file_name(tmp_path, text):
    (tmp_path / file_name(text)).write_text("")
    assert [path.name for path in tmp_path.iterdir()] == [file_name(text)]
