"""A mesh over several processes, on loopback. They are slow to start, so jobs share them."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import ttrt
from support import PROGRAMS, normal
from ttrt.commands.console import SilentConsole
from ttrt.commands.options import RunOptions
from ttrt.commands.run import run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a loopback named lo")

LOOPBACK = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
LLAMA = PROGRAMS / "models" / "llama_tensor_parallel_2x4.ttnn"
CASES = [*sorted(PROGRAMS.glob("mesh/*.ttnn")), *sorted(PROGRAMS.glob("models/*parallel*.ttnn"))]
CASES.append(PROGRAMS / "built" / "sharded_embedding_pipeline_2x4.ttnn")


def part(case, name):
    return str(case.with_suffix(f".{name}.safetensors"))


def bits(path):
    tensors = load_file(path).items()
    return {k: (t.dtype, t.shape, t.flatten().view(torch.uint8).tolist()) for k, t in tensors}


def alone(folder, **options):
    """The outputs of the same run in this process, on one thread."""
    options |= {"save_outputs": str(folder / "alone.safetensors"), "compare": False}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(folder)
            assert run(RunOptions(**options), SilentConsole())[0] == 0
    finally:
        torch.set_num_threads(threads)
    return bits(options["save_outputs"])


def save_every_dtype(folder):
    b, inputs = ttrt.Builder((1, 4)), {}
    for index, dtype in enumerate(ttrt.DType):
        x = b.input((3, 32), dtype)
        b.output(x, b.op("all_gather", x, all_gather_dim=0, cluster_axis=1, out=(12, 32)))
        for device in range(4):
            values = normal(3, 32, seed=device)
            if not dtype.is_float:  # The largest values, which a signed carrier would spoil.
                values = np.iinfo(dtype).max - np.abs(values * 30).astype(np.int64)
            inputs[f"input_{index}.device_{device}"] = torch.from_numpy(values)
    b.output(b.input((0, 4)), b.input((), "int32"))
    b.save(folder / "dtypes.ttnn")
    inputs |= {f"input_{index + 1}": torch.ones(0, 4), f"input_{index + 2}": torch.tensor(7)}
    save_file(inputs, folder / "dtypes.safetensors")


def save_bad_index(folder):
    """Device 1 fails while device 0 waits in a collective."""
    b = ttrt.Builder((1, 2))
    rows = b.embedding(b.input((1, 2), "uint32", "row_major"), b.input((5, 4)))
    b.output(b.op("all_reduce", rows, cluster_axis=1))
    b.save(folder / "lookup.ttnn")
    ids = {f"input_0.device_{d}": torch.tensor([[0, 1 + 8 * d]]) for d in range(2)}
    save_file(ids | {"input_1": torch.ones(5, 4)}, folder / "bad_index.safetensors")


def jobs_in(folder):
    save_every_dtype(folder)
    save_bad_index(folder)
    gather = PROGRAMS / "mesh" / "all_gather_1x8.ttnn"
    expected = load_file(part(gather, "expected"))["output_0"]
    shards = {f"output_0.device_{d}": expected + (d == 6) for d in range(8)}
    save_file(shards, folder / "wrong.safetensors")

    def job(*paths, second_rank=None, **options):
        options["paths"] = list(map(str, paths))
        return {"options": options, "second_rank": second_rank or {}}

    jobs = {
        case.stem: job(case, inputs=part(case, "inputs"), expected=part(case, "expected"))
        for case in CASES
    }
    jobs["dtypes"] = job("dtypes.ttnn", inputs="dtypes.safetensors")
    jobs["generated"] = job(LLAMA, seed=3, loops=2)
    jobs["compared"] = job(LLAMA, inputs=part(LLAMA, "inputs"), compare=True)
    product = PROGRAMS / "mesh" / "sharded_matmul_1x2.ttnn"
    jobs["chip"] = job(product, arithmetic="chip", compare=True, tolerance=0.1, report="chip.html")
    jobs["other arithmetic"] = job(gather, second_rank={"arithmetic": "chip"})
    jobs["source"] = job(gather, source="gather.mlir")
    jobs["bad index"] = job("lookup.ttnn", inputs="bad_index.safetensors", report="bad.html")
    jobs["wrong shard"] = job(gather, inputs=part(gather, "inputs"), expected="wrong.safetensors")
    jobs["other binary"] = job(gather, second_rank={"paths": ["dtypes.ttnn"]})
    jobs["other seed"] = job(gather, second_rank={"seed": 1})
    jobs["missing file"] = job(gather, second_rank={"paths": ["absent.ttnn"]})
    for name, each in jobs.items():
        each["options"]["save_outputs"] = f"{name}.out"
    jobs["misfit"] = job(PROGRAMS / "core" / "embedding.ttnn", gather)
    jobs["recorded"] = job(gather, save_intermediates="ops")
    jobs["replayed"] = job(gather, expected_intermediates="ops")
    jobs["killed"] = job(LLAMA, debugger=True, save_outputs="killed.out", result_file="killed.json")
    return jobs


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    jobs = jobs_in(folder)
    (folder / "jobs.json").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("two_ranks.py")
    ranks = [subprocess.Popen([sys.executable, script, r, folder], env=LOOPBACK) for r in "01"]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, -9]
    finally:
        for rank in ranks:
            rank.kill()

    def logged(rank):
        lines = map(json.loads, (folder / f"rank_{rank}.jsonl").read_text().splitlines())
        return {name: SimpleNamespace(status=s, entries=e, said=t) for name, s, e, t in lines}

    return SimpleNamespace(folder=folder, jobs=jobs, first=logged(0), second=logged(1))


# One test for each launch, since pytest-xdist would launch again in each of its workers.
def test_two_ranks(ran):
    for name in [*(case.stem for case in CASES), "dtypes", "generated", "compared", "chip"]:
        assert (ran.first[name].status, ran.second[name].status) == (0, 0), ran.first[name].said
        assert "over 2 ranks" in ran.first[name].said
        assert bits(ran.folder / f"{name}.out") == alone(ran.folder, **ran.jobs[name]["options"])
    assert "op results on 8 devices with a float64 execution" in ran.first["compared"].said
    assert "on 8 devices with ops\n  all of them are equal" in ran.first["replayed"].said
    assert "not ranked by their effect under torchrun" in ran.first["chip"].said
    assert "rank 1: lookup.ttnn" in (ran.folder / "bad.html").read_text()

    failures = {
        "source": (1, "--source works in one process"),
        "other arithmetic": (1, "ranks 0 and 1 differ in their arithmetic"),
        "wrong shard": (42, "output 0, device 6: "),
        "bad index": (1, "rank 1: lookup.ttnn: program main, op 0 (embedding)"),
        "other binary": (1, "ranks 0 and 1 differ in their binary"),
        "other seed": (1, "ranks 0 and 1 differ in --seed"),
        "missing file": (1, "rank 1: absent.ttnn: No such file"),
        "misfit": (1, "2 ranks cannot share a mesh of 1 device evenly"),
    }
    for name, (status, cause) in failures.items():
        assert (ran.first[name].status, ran.second[name].status) == (status, status), name
        assert cause in ran.first[name].entries[0]["exception"]
        assert (ran.folder / f"{name}.out").exists() == (status == 42)
    assert [entry["result"] for entry in ran.first["misfit"].entries] == ["error", "pass"]

    assert ran.first["killed"].status == 1
    (recorded,) = json.loads((ran.folder / "killed.json").read_text())
    assert "rank 0 has lost another rank" in recorded["exception"]
    assert not [*ran.folder.glob("killed.out"), *ran.folder.glob(".*partial")]


def test_torchrun_spreads_a_2x4_llama_over_four_ranks(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=4"]
    command += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    command += ["-m", "ttrt_cli", "run", LLAMA, "--compare", "--save-outputs", "out"]
    command += ["--inputs", part(LLAMA, "inputs"), "--expected", part(LLAMA, "expected")]
    done = subprocess.run(
        command, cwd=tmp_path, env=LOOPBACK, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("on a 2x4 mesh over 4 ranks") == done.stdout.count("PASS") == 1
    assert "op results on 8 devices" in done.stdout
    inputs = part(LLAMA, "inputs")
    assert bits(tmp_path / "out") == alone(tmp_path, paths=[str(LLAMA)], inputs=inputs)
