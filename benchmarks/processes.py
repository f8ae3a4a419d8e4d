"""Whole processes: start-up, peak memory, and ranks."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

import ttrt
from benchmarks import weights
from benchmarks.measuring import LARGE, ROOT, TTRT, Peers, Row, interleaved, require, whole_process
from benchmarks.workloads import WORKLOADS
from ttrt.cases.writing import case_files

IMPORT_TORCH = whole_process(sys.executable, "-c", "import torch")


def startup(_: Peers) -> Iterator[Row]:
    case = ROOT / "programs/core/embedding"
    files = "--inputs", f"{case}.inputs.safetensors", "--expected", f"{case}.expected.safetensors"
    load = f"import ttrt; ttrt.load({str(LARGE / 'gpt2_124m_bf16.ttnn')!r})"
    runs = interleaved(
        11,
        whole_process(*TTRT, "run", f"{case}.ttnn", *files),
        whole_process(sys.executable, "-c", load),
        IMPORT_TORCH,
    )
    small, loading, peer = ([usage.seconds for usage in column] for column in runs)
    yield Row("`ttrt run` on a small program, whole process", small, "`import torch`", peer, 1.0)
    yield Row("Load and verify 2,378 ops, whole process", loading, "`import torch`", peer, 0.3)


_TWO_COMPILES = """
import os, time, torch, ttrt
from torch import nn
os.environ["TTRT_CACHE_DIR"] = os.getcwd()
for layers in (nn.Linear(32, 64), nn.ReLU()), (nn.Linear(32, 8), nn.Tanh()):
    start = time.perf_counter()
    ttrt.compile(nn.Sequential(*layers), torch.ones(4, 32))
    print(time.perf_counter() - start)
"""


def second_compile(_: Peers) -> Iterator[Row]:
    runs, imports = interleaved(3, whole_process(sys.executable, "-c", _TWO_COMPILES), IMPORT_TORCH)
    first, second = zip(*(map(float, usage.output.split()) for usage in runs), strict=True)
    peer = [usage.seconds for usage in imports]
    yield Row("A process's first compile, of two ops", first, "`import torch`", peer)
    yield Row("Its second, of two others", second, "`import torch`", peer, 0.5)


def check(peers: Peers) -> Iterator[Row]:
    path = (peers.dump or LARGE / "gpt2_124m_bf16.ttnn").absolute()
    ops = sum(len(program.ops) for program in ttrt.load(path).programs)
    runs = interleaved(5, whole_process(*TTRT, "check", path), IMPORT_TORCH)
    ours, peer = ([usage.seconds for usage in column] for column in runs)
    yield Row(f"`ttrt check` on {ops:,} ops, whole process", ours, "`import torch`", peer, 3.0)


def _live_bytes(binary: ttrt.Binary) -> int:
    """The most bytes of results that the program keeps at once. Weights are counted apart."""
    program = binary.programs[0]
    given, live, peak = {ref.id for ref in program.inputs}, {}, 0
    for op in program.ops:
        if op.name == "deallocate":
            live.pop(op.operands[0].id, None)
        elif op.name != "load_cached" and not (
            op.name == "to_layout" and op.operands[0].id in given
        ):
            live |= {ref.id: ref.type.volume * ref.dtype.bits // 8 for ref in op.results}
        peak = max(peak, sum(live.values()))
    return peak


def _peak(work: str, path: Path, inputs: Path) -> Row:
    run = whole_process(*TTRT, "run", path, "--inputs", inputs, "--loops", 5)  # Some are fused.
    ours, idle = interleaved(3, run, IMPORT_TORCH)
    tensors = inputs.stat().st_size + _live_bytes(ttrt.load(path))
    mine, floor = [u.peak_bytes for u in ours], [u.peak_bytes + tensors for u in idle]
    return Row(f"{work}, peak memory", mine, "idle torch + weights + live", floor, 1.2, "MB")


def memory(_: Peers) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        file = weights.save(Path(folder, "gpt2"), weights.gpt2(torch.float32)[1])
        yield _peak("GPT-2, 128 tokens", LARGE / "gpt2_124m_f32.ttnn", file)
        for work, workload in WORKLOADS.items():
            module, inputs = workload.load()
            path = ttrt.compile(module, *inputs).save(Path(folder, "case"), *inputs)
            yield _peak(work, path, case_files(path)[1])

        commands = [
            whole_process(*TTRT, "run", LARGE / f"llama_{name}.ttnn", "--inputs", file)
            for name, inputs in zip(("1x1", "1x8"), weights.llama(), strict=True)
            for file in [weights.save(Path(folder, name), inputs)]
        ]
        one, eight = ([u.peak_bytes for u in column] for column in interleaved(3, *commands))
        yield Row("`llama_1x8`, peak memory", eight, "`llama_1x1`", one, 1.3, "MB")


def ranks(_: Peers) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        file = weights.save(Path(folder, "inputs"), weights.llama()[1])
        script = ROOT / "benchmarks" / "one_rank.py", LARGE / "llama_1x8.ttnn", file
        torchrun = sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"
        reports = {
            count: json.loads(whole_process(*torchrun, "--nproc-per-node", count, *script)().output)
            for count in (1, 2, 4)
        }
    (alone,) = reports.pop(1)
    for count, everyone in reports.items():
        require(all(each["digest"] == alone["digest"] for each in everyone), f"{count} ranks")
        for key, what, unit in ("seconds", "time", "ms"), ("peak", "peak memory", "MB"):
            worst = max((each[key] for each in everyone), key=statistics.median)
            yield Row(
                f"`llama_1x8` on {count} ranks, {what}", worst, "1 rank", alone[key], unit=unit
            )
