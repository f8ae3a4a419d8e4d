"""The commands that run nothing: `read`, `check`, `build` and `query`, and shell completion."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

from formats.editing import as_data, foreign, operations, relu
from support import DATA, PROGRAMS
from ttrt_cli.main import cli as group

CASE = PROGRAMS / "core" / "embedding"
BINARY = CASE.with_suffix(".ttnn")


def read_json(path):
    return json.loads(Path(path).read_text())


def test_they_do_not_import_torch(tmp_path):
    script = f"""
import sys
from ttrt_cli.main import cli
for command in ["--help"], ["run", "-h"], ["query"], ["read", {str(BINARY)!r}, "--json", "b.json"],\
        ["build", "b.json"], ["check", "b.ttnn"]:
    try:
        cli(command)
    except SystemExit as end:
        assert end.code == 0, command
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_read_lists_programs_tensors_and_ops(cli):
    said = cli("read", BINARY).stdout
    assert "program 0: main (public, 33 ops)" in said
    assert "input 1 (table): %2 bfloat16[500, 64]" in said
    assert "%15 = embedding(%14, %2)" in said and "clamp_scalar(%10, min=0, max=499)" in said
    ((whole,),) = read_json("read_sections.json")
    assert json.loads(whole)["programs"][0]["name"] == "main"
    assert read_json("read_results.json")[0]["result"] == "pass"


@pytest.mark.parametrize(
    ("section", "holds"),
    [
        ("version", lambda s: s.keys() == {"version", "schema_hash", "tt-mlir git hash"}),
        ("system_desc", lambda s: s["chip_descs"][0]["arch"] == "Wormhole_b0"),
        ("mlir", lambda s: "ttnn.embedding" in s["source"]),
        ("inputs", lambda s: s[0]["main"][1]["desc"]["shape"] == [500, 64]),
        ("outputs", lambda s: s[0]["main"][0]["desc"]["shape"] == [68, 64]),
        ("op_stats", lambda s: s["load_cached"] == 2),
    ],
)
def test_a_section_is_printed_and_filed(cli, section, holds):
    printed = json.loads(cli("read", BINARY, "--section", section, "--read-file", "s").stdout)
    assert holds(printed) and read_json("s") == [[printed]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_builds_a_binary_that_gives_the_same_outputs(cli, encoding):
    text = cli("read", BINARY, "--json", "-").stdout
    Path("copy.json").write_text(text, encoding, newline="\r\n")
    cli("build", "copy.json")
    files = "--inputs", f"{CASE}.inputs.safetensors", "--expected", f"{CASE}.expected.safetensors"
    assert "PASS" in cli("run", "copy.ttnn", *files).stdout


def test_build_overwrites_only_a_file_that_is_named(cli):
    cli("read", BINARY, "--json", "b.json")
    Path("b.ttnn").write_text("the compiler's")
    assert "b.ttnn exists" in cli("build", "b.json", status=1).stderr
    Path("cut.json").write_text(Path("b.json").read_text()[:100])
    assert "not valid JSON" in cli("build", "cut.json", "-o", "b.ttnn", status=1).stderr
    assert Path("b.ttnn").read_text() == "the compiler's"
    cli("build", "b.json", "-o", "b.ttnn")
    cli("check", "b.ttnn")


def test_check_lists_unsupported_ops_of_every_binary(cli):
    data = as_data(relu())
    operations(data)[0]["debug_info"] = operations(data)[0]["debug_info"].replace("relu", "novel")
    Path("novel.ttnn").write_bytes(foreign(data))
    said = cli("check", BINARY, "novel.ttnn", status=1).stdout
    assert "embedding.ttnn: ok" in said and re.search(r"novel +1 +ttrt does not know", said)
    assert [entry["result"] for entry in read_json("check_results.json")] == ["error", "pass"]


def test_check_fits_a_binary_to_a_system(cli):
    cli("query", "--system", "n300", "--save-artifacts", "--artifact-dir", "n300", "--quiet")
    assert "system n300, 2 chips, Wormhole_b0" in cli("read", "n300").stdout
    cli("check", BINARY, "--system-desc", "n300/")
    assert "compiled for arch" in cli("check", BINARY, "--system-desc", "p150", status=1).stderr
    wide = PROGRAMS / "mesh" / "all_gather_1x8.ttnn"
    assert "needs 8 chips" in cli("check", wide, "--system-desc", "n300", status=1).stderr
    said = cli("run", wide, "--system", "n300/system_desc.ttsys", status=1).stderr
    assert "fewer than the 8 chips" in said


@pytest.mark.parametrize(
    ("system", "chips"), [("n150", 1), ("n300", 2), ("t3k", 8), ("galaxy", 32), ("p150", 1)]
)
def test_query_describes_each_system(cli, monkeypatch, system, chips):
    cli("query", "--system", system, "--save-artifacts", "--quiet")
    monkeypatch.setenv("TTRT_SYSTEM", "ttrt-artifacts/system_desc.ttsys")
    root = json.loads(cli("query", "--schema-hash", "abc").stdout)
    assert root["schema_hash"] == "abc" and len(root["system_desc"]["chip_descs"]) == chips
    assert "file_path" not in read_json("query_results.json")[0]


def test_only_run_takes_ranks(cli, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "without torchrun" in cli("perf", BINARY, status=2).stderr


@pytest.mark.parametrize(
    ("words", "typed", "offered"),
    [
        ([], "r", ["read", "reduce", "run"]),
        (["run"], "--comp", ["--compare"]),
        (["run"], "--d", []),
        (["run", "--system"], "n", ["n150", "n300"]),
        (["read", "--section"], "o", ["outputs", "op_stats"]),
        (["run", "--inputs"], "./", ["file"]),
        (["test"], "pro", ["file"]),
    ],
)
def test_the_shell_completes_commands_flags_and_values(words, typed, offered):
    items = ShellComplete(group, {}, "ttrt", "_TTRT_COMPLETE").get_completions(words, typed)
    assert [item.value if item.type == "plain" else item.type for item in items] == offered


def test_text_is_read_checked_and_built_as_a_binary_is(cli):
    dump = DATA / "dumps" / "sharded_2025.mlir"
    listed = "input 1 (w): %2 float32[4, 3] tile dram, a shard of [8, 3]"
    assert listed in cli("read", dump).stdout
    cli("check", dump)
    cli("build", dump, "-o", "built.ttnn")
    assert listed in cli("read", "built.ttnn").stdout
    cli("read", dump, "--json", "dump.json")
    cli("build", "dump.json")
    assert listed in cli("read", "dump.ttnn").stdout
    assert "would replace" in cli("build", "dump.json", "-o", "dump.json", status=2).stderr
