"""`ttrt run`, `perf` and `diff`."""

import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

import ttrt
from support import PROGRAMS, normal
from ttrt.formats.tensors.stored import WORTH_DEFERRING
from ttrt.tensor.deferred import Deferred

X = normal(2, 4, 6)  # A shard for each of two devices.
ARTIFACTS = Path("ttrt-artifacts")


def read_json(path):
    return json.loads(Path(path).read_text())


def negation():
    b = ttrt.Builder((1, 2))
    b.output(b.op("neg", b.op("abs", b.input((4, 6)), location="first"), location="second"))
    return b


def save_shards(path, name, shards):
    save_file({f"{name}.device_{d}": shard for d, shard in enumerate(shards)}, path)


@pytest.fixture
def run(cli):
    """Runs a binary that gives -|x|, on X."""
    negation().save("neg.ttnn")
    save_shards("in", "input_0", X)
    return lambda *flags, **how: cli("run", "neg.ttnn", "--inputs", "in", *flags, **how)


def test_a_compiled_program_matches_its_expected_outputs(cli):
    case = PROGRAMS / "core" / "mesh_embedding_1x2"
    files = "--inputs", f"{case}.inputs.safetensors", "--expected", f"{case}.expected.safetensors"
    done = cli("run", f"{case}.ttnn", *files)
    assert "on a 1x2 mesh" in done.stdout and done.stdout.endswith("PASS\n")
    assert len(done.stdout.splitlines()) <= 7 and not done.stderr and "limits" not in done.stdout
    verbose = cli("run", f"{case}.ttnn", *files, "--verbose")
    assert "another schema" in verbose.stderr and "limits: exact" in verbose.stdout


def test_outputs_are_saved_by_device_only_where_devices_differ(cli, run):
    assert "nothing to compare with" in run("--save-outputs", "out").stdout
    assert load_file("out")["output_0.device_1"].tolist() == (-abs(X[1])).tolist()
    cli("run", "neg.ttnn", "--init", "arange", "--save-outputs", "out")
    assert load_file("out").keys() == {"output_0"}
    assert load_file("out")["output_0"].ravel().tolist() == list(range(0, -24, -1))


def test_a_mismatch_exits_42_and_names_the_device_and_a_limit_that_passes(run):
    save_shards("wrong", "output_0", [-abs(X[0]), 0.25 - abs(X[1])])
    said = run("--expected", "wrong", status=42).stdout
    assert "output 0, device 1:" in said and "it would pass with --atol 0.251" in said
    assert read_json("run_results.json")[0]["result"] == "test_error"
    assert ElementTree.parse("ttrt_report.xml").find(".//failure") is not None
    run("--expected", "wrong", "--atol", "0.251")


def test_expected_outputs_may_be_a_numpy_archive(run):
    np.savez("wanted.npz", **{f"output_0.device_{d}": -abs(X[d]) for d in (0, 1)})
    assert "PASS" in run("--expected", "wanted.npz").stdout


def test_one_failing_binary_does_not_stop_the_rest(cli):
    negation().save("all/a.ttnn")
    negation().save("all/deeper/c.ttnn")
    b = ttrt.Builder()
    x = b.input((2,), layout="row_major", place="host")
    b.output(b.op("cpu", x, func_name="missing", out=x.type))
    b.save("all/b.ttnn")
    assert "2 passed, 1 failed" in cli("run", "all", "--loops", 2, status=1).stdout
    failed, passed, _ = read_json("run_results.json")
    assert (failed["file_path"], failed["result"]) == ("all/b.ttnn", "error")
    assert "(cpu)" in failed["exception"] and "program_results" not in failed
    keys = {"file_path", "result", "exception", "log_file", "artifacts", "program_index"}
    assert passed.keys() == keys | {"program_results"}
    assert passed["program_results"]["program_index_0"]["loop_1"]["total_submit_duration_ns"] > 0
    assert read_json("query_results.json")[0]["result"] == "pass"


def test_nothing_to_run_is_an_error(cli):
    assert "no .ttnn files" in cli("run", ".", status=1).stderr
    assert read_json("run_results.json")[0]["result"] == "error"


def test_programs_are_chosen_by_index_or_name(cli):
    b = negation()
    for name, private in (("hidden", True), ("other", False)):
        function = b.function(name, private=private)
        function.output(function.input((1,)))
    b.save("three.ttnn")
    for choice, indices in (("all", [0, 2]), ("1", [1]), ("other", [2])):
        cli("run", "three.ttnn", "--program-index", choice, "--result-file", "r.json")
        ran = read_json("r.json")[0]["program_results"]
        assert list(ran) == [f"program_index_{index}" for index in indices]
    said = cli("run", "three.ttnn", "--program-index", 3, status=1).stderr
    assert "try 0 (main), 2 (other)" in said
    assert read_json("run_results.json")[0]["result"] == "skip"


@pytest.mark.parametrize(
    "flags", ["--loops 0", "--pcc 2", "--atol nan", "--init noise", "--bogus", "in --report r"]
)
def test_bad_usage_exits_2(run, flags):
    assert "Usage:" in run(*flags.split(), status=2).stderr


def test_upstreams_hardware_flags_and_prefixes_are_accepted_but_not_listed(cli, run):
    flags = """--ignore-version --enable-program-cache --trace-region-size 0 --fabric-config
        FABRIC_2D --memory-log-level any --disable-eth-dispatch --dump-kernels --load-kernels
        --dump-device-rate 9 --use-loc-for-kernel-name --kernel-source-dir k --blocking-cq
        --enable-perf-trace --disable-device-address-validation --disable-swap-binary-operands
        --disable-read-update-index-for-kv-cache --disable-blackhole-workarounds
        --atol-allclose 1 --rtol-allclose 1""".split()  # noqa: SIM905
    said = run(*flags, "--log-f=log", "--bench", "--non-zero", "--identity", "--print-input").output
    assert "the last of 2 loops" in said and "input 0, device 1: tensor(" in said
    assert "not identical to input 0" in said and "all zeros" not in said
    assert sorted(Path("log").read_text().splitlines()) == sorted(said.splitlines())
    assert not {flag for flag in flags if flag.startswith("--")} & set(
        cli("run", "--help").stdout.split()
    )


def test_artifacts_have_upstreams_layout_and_can_be_run_again(cli, run):
    run("--save-artifacts", "--memory")
    folder = ARTIFACTS / "neg.ttnn"
    assert {str(path.relative_to(folder)) for path in folder.rglob("*")} == {
        *("neg.ttnn", "system_desc.ttsys", "perf", "run", "run/program_0"),
        *(
            f"run/program_0/{n}"
            for n in ("input_0.pt", "device_output_0.pt", "memory_results.json")
        ),
    }
    program = folder / "run" / "program_0"
    assert torch.stack(torch.load(program / "device_output_0.pt")).tolist() == (-abs(X)).tolist()
    last = read_json(program / "memory_results.json")["1"]
    assert last.keys() == {"loc", "debug_str", "dram", "l1", "l1_small", "trace"}
    assert last["dram"]["total_bytes_allocated_per_bank"] == 3 * 4096
    assert "PASS" in cli("run", ARTIFACTS, "--inputs", program, "--expected", program).stdout
    cli("run", ".")
    assert [entry["file_path"] for entry in read_json("run_results.json")] == ["neg.ttnn"]


def test_cleaning_deletes_only_what_ttrt_wrote(run):
    run("--save-artifacts")
    Path(ARTIFACTS, "neg.ttnn", "run", "notes.txt").write_text("mine")
    with Path(ARTIFACTS, ".ttrt-manifest").open("a") as manifest:
        print(
            '"../in"', json.dumps(str(Path("in").absolute())), '"cut sho', sep="\n", file=manifest
        )
    run("--clean-artifacts")
    assert [path.name for path in ARTIFACTS.rglob("*")] == ["neg.ttnn", "run", "notes.txt"]
    run("--clean-artifacts", "--artifact-dir", ".")


def test_memory_is_reported_and_a_leak_fails(cli, run):
    assert "peak DRAM: 144.00 KiB of" in run("--memory").stdout
    assert "memory leak" in run("--check-memory-leak", status=1).stderr
    cli("run", PROGRAMS / "models" / "llama_cached_weights.ttnn", "--check-memory-leak")


def test_the_dirty_schedule_makes_cached_functions_run_again(cli):
    b = ttrt.Builder()
    prepare = b.function("prepare")
    prepare.output(prepare.op("neg", prepare.input((2,))))
    b.output(*b.load_cached(prepare, b.input((2,))))
    b.save("cached.ttnn")
    assert "Hit 3, ConstEvalCacheMiss 1" in cli("run", "cached.ttnn", "--loops", 4).stdout
    said = cli("run", "cached.ttnn", "--loops", 4, "--dirty-tensor-schedule", "0:2").stdout
    assert "Hit 2, ConstEvalCacheMiss 2" in said


def test_weights_reach_the_mesh_unread(cli, monkeypatch):
    def submit(mesh, binary, inputs, program, *, hooks, real=ttrt.Mesh.submit):
        given.append((*map(type, inputs), *hooks))  # A hook would make it load them all first.
        return real(mesh, binary, inputs, program, hooks=hooks)

    b, given = ttrt.Builder(), []
    b.output(b.op("neg", b.input((WORTH_DEFERRING,), "bfloat16")))
    b.save("large.ttnn")
    save_file({"input_0": np.zeros(WORTH_DEFERRING, np.int8)}, "weights")
    monkeypatch.setattr(ttrt.Mesh, "submit", submit)
    for flags in ([], ["--inputs", "weights"]):
        cli("run", "large.ttnn", *flags)
    assert [issubclass(kind, Deferred) for (kind,) in given] == [True, True]


def test_saved_intermediates_locate_a_change(run):
    run("--save-intermediates", "ops")
    assert "all of them are equal" in run("--expected-intermediates", "ops").stdout
    saved = load_file("ops")
    save_file(saved | {"program_0.op_1.result_0.device_1": X[1]}, "ops")
    said = run("--expected-intermediates", "ops", "--compare", "--report", "r", status=42).stdout
    assert 'op 1 (neg) at loc("second"), device 1' in said
    assert '"passed":false' in Path("r").read_text()


def test_goldens_give_the_inputs_and_judge_ops_and_outputs(cli, save_with_goldens):
    goldens = {"input_0": X, 'loc("first")': abs(X), "output_0": -abs(X[:1])}
    save_with_goldens(negation(), "g.ttnn", goldens)
    flags = "--enable-golden", "--save-artifacts", "--save-golden-tensors"
    assert "compared 1 op result on 2 devices" in cli("run", "g.ttnn", *flags).stdout
    folder = ARTIFACTS / "g.ttnn" / "run" / "program_0"
    assert read_json(folder / "golden_results.json")['loc("first")']["1"]["actual_pcc"] == 1
    assert torch.load(folder / "loc(_first_)_1_device.pt").tolist() == abs(X[1]).ravel().tolist()
    assert torch.load(folder / "golden_output_0.pt").shape == (4, 6)

    save_with_goldens(negation(), "g.ttnn", goldens | {'loc("first")': [abs(X[0]), X[1]]})
    assert 'loc("first"), device 1' in cli("run", "g.ttnn", "--enable-golden", status=42).stdout
    save_with_goldens(negation(), "g.ttnn", goldens | {"output_0": X[:1]})
    said = cli("run", "g.ttnn", "--enable-golden", "--golden-diff-topk", 3, status=42).stdout
    assert said.count("worst absolute") == 3
    assert "nothing to compare" in cli("run", "g.ttnn", "--enable-golden", "--init", "ones").stdout


def test_absent_goldens_are_not_a_pass(run):
    assert "nothing was compared" in run("--enable-golden", status=1).stderr


def test_perf_writes_host_times_as_csv_and_as_a_trace(cli):
    said = cli("perf", PROGRAMS / "core" / "embedding.ttnn", "--loops", 2, "--host-only").stdout
    assert "host time" in said and "does not predict a chip's" in said
    folder = ARTIFACTS / "embedding.ttnn" / "perf"

    def rows(suffix):
        text = (folder / f"ops_perf_results{suffix}.csv").read_text()
        return list(csv.DictReader(text.splitlines()))

    # `main` has 33 ops. Two of them call cached functions of two ops, and one lays out an input.
    assert len(rows("")) == 2 * 31 + 4 and len(rows("_minus_const_eval")) == 2 * 31
    assert len(rows("_minus_const_eval_and_input_layout_conversions")) == 2 * 30
    assert {row["DEVICE KERNEL DURATION [ns]"] for row in rows("")} == {""}
    spans = [e for e in read_json(folder / "trace.json")["traceEvents"] if e["ph"] == "X"]
    assert len(spans) == 2 * 33 + 4 and all(span["dur"] > 0 for span in spans)
    assert read_json("perf_results.json") == read_json("run_results.json")


def test_diff_names_the_first_place_that_two_builds_part(cli):
    for dtype in ("bfloat16", "bfloat4_b"):
        b = ttrt.Builder()
        x, weight = b.op("relu", b.input((8, 32)), location="a"), b.input((32, 32))
        product = b.op("matmul", x, b.typecast(weight, dtype), location="b")
        b.output(b.op("neg", product, location="c"))
        b.save(f"{dtype}.ttnn")
    said = cli("diff", "bfloat16.ttnn", "bfloat4_b.ttnn", "--tolerance", 0.01, status=42).stdout
    assert "ttnn.typecast (op 1) narrows a value to bfloat4_b" in said
    assert "all of them are equal" in cli("diff", *["bfloat16.ttnn"] * 2, "--report", "r").stdout
    assert '"passed":true' in Path("r").read_text()
