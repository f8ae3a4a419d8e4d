"""The files that `ttrt run --save-artifacts` leaves, as upstream lays them out."""

import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from ttrt.card.system import describe, descriptor_of
from ttrt.commands.artifacts import ArtifactFolder, file_name
from ttrt.commands.options import RunOptions
from ttrt.compare.goldens import GoldenChecker
from ttrt.executor.memory_profile import MemoryProfile, profile_memory
from ttrt.executor.mesh import open_mesh
from ttrt.formats.binaries.json_form import to_json
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary, Program
from ttrt.pipeline.outcome import Execution
from ttrt.tensor.shards import Shard


def _program_folder(artifacts: ArtifactFolder, binary: Binary, program: Program) -> Path:
    return artifacts.folder_of(binary.name) / "run" / f"program_{program.index}"


def save_binary(artifacts: ArtifactFolder, binary: Binary) -> None:
    folder = artifacts.folder_of(binary.name)
    artifacts.save_copy(binary.name, bytes(binary.data))
    system = binary.system or describe("n150")
    artifacts.write(folder / "system_desc.ttsys", descriptor_of(system))
    artifacts.make_folder(folder / "perf")
    for program in binary.programs:
        artifacts.make_folder(_program_folder(artifacts, binary, program))


def save_run(artifacts: ArtifactFolder, ran: Execution, options: RunOptions) -> None:
    folder = _program_folder(artifacts, ran.binary, ran.program)
    inputs = map(ran.feed.shards, range(len(ran.program.inputs)))
    outputs = (output.contents.shards() for output in ran.outputs)
    _save_tensors(artifacts, folder, "input", inputs)
    _save_tensors(artifacts, folder, "device_output", outputs)
    if options.memory or options.check_memory_leak:
        with open_mesh(
            ran.mesh.shape,
            system=options.system,
            l1_small_size=options.l1_small_size,
            trace_region_size=options.trace_region_size,
        ) as mesh:
            profile = profile_memory(mesh, ran.binary, ran.program.index, with_blocks=True)
        _save_memory(artifacts, folder, profile)
    if ran.goldens:
        _save_goldens(artifacts, folder, ran.goldens, options.save_golden_tensors)


def _save_tensors(
    artifacts: ArtifactFolder, folder: Path, stem: str, values: Iterable[Sequence[Shard]]
) -> None:
    for index, shards in enumerate(values):
        artifacts.write(folder / f"{stem}_{index}.pt", _serialised([s.clone() for s in shards]))


def _save_memory(artifacts: ArtifactFolder, folder: Path, profile: MemoryProfile) -> None:
    entries = {
        str(count): {"loc": op.location, "debug_str": op.text, **views}
        for count, (op, views) in enumerate(profile.samples)
    }
    artifacts.write(folder / "memory_results.json", json.dumps(entries))


def _save_goldens(
    artifacts: ArtifactFolder, folder: Path, checker: GoldenChecker, tensors: bool
) -> None:
    results: dict[str, dict[str, Record]] = {}
    for location, row in checker.rows.items():
        for device, verdict in row.accumulated.items():
            ours = checker.tensors[location][device].flatten()
            golden = checker.goldens[location][device].flatten()
            figures = {
                "expected_pcc": verdict.limits.pcc or 0,
                "actual_pcc": verdict.metrics.pcc,
                "atol": verdict.metrics.max_abs,
                "rtol": verdict.metrics.max_rel,
                "allclose": verdict.passed,
                "max": verdict.metrics.max_abs,
            }
            results.setdefault(location, {})[str(device)] = figures | _averages(ours, golden)
            for side, shard in (("golden", golden), ("device", ours)) if tensors else ():
                name = f"{file_name(location)}_{device}_{side}.pt"
                artifacts.write(folder / name, _serialised(shard.clone()))
    artifacts.write(folder / "golden_results.json", to_json(results))
    for key, shards in checker.goldens.items():
        if key and key.startswith("output_") and 0 in shards:
            artifacts.write(folder / f"golden_{file_name(key)}.pt", _serialised(shards[0].clone()))


def _averages(actual: Shard, golden: Shard) -> Record:
    ours, theirs = actual.double(), golden.double()
    return {
        "mean_absolute_error": (ours - theirs).abs().mean().item(),
        "root_mean_square_error": (ours - theirs).square().mean().sqrt().item(),
        "cosine_similarity": torch.cosine_similarity(ours, theirs, dim=0).item(),
    }


def _serialised(value: Shard | list[Shard]) -> bytes:
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()
