"""StableHLO to a binary, with no card: the compiler's process, its errors, and a cache."""

import hashlib
import itertools
import json
import os
import re
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from ttrt.card.system import descriptor_of, resolve_system, system_for
from ttrt.errors import Error, abridged
from ttrt.files import PathLike, write_file
from ttrt.formats.flatbuffers.schema import Record
from ttrt.stablehlo.module import LABEL, origin_of
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.plugin import Plugin, installed_plugin
from ttrt.stablehlo.progress import progress
from ttrt.stablehlo.worker_link import Compilation, finished_job

Options = Mapping[str, str | int | float | bool]

# The plugin leaves host code out of what it exports, and weights would be prepared by such code.
_DEFAULTS = {"enable_const_eval_on_cpu": "false", "export_tensors": "false"}
_WRONG_HASH = "system desc schema mismatch"
_COMPLAINT = re.compile(
    r"(?:\berror: |\b(?:ERR|FATL)\| |Assertion |what\(\): +|LLVM ERROR: |(?=version .GLIBC))(.*)"
)


class CompilerError(Error):
    """The compiler refused a module, or crashed on it."""

    complaint = ""
    """How it ended and what it said, without the place."""


class Compiled(NamedTuple):
    data: bytes
    inputs: list[Placement]
    outputs: list[Placement]
    """Where the compiler put each result. Either list may be empty on one device."""


def compile_stablehlo(
    text: str, system: PathLike | None = None, options: Options | None = None, *, keep: bool = True
) -> Compiled:
    """Compile `text`, or fetch what the same compiler made of it before. `keep` caches it."""
    plugin, devices = installed_plugin(), _devices(text)
    description, settings = _describe(system, devices), _settings(options or {})
    entry = _cache_entry(plugin.identity, text, repr(description), json.dumps(settings))
    # Someone who asks for the compiler's files needs a run.
    content = None if "export_path" in settings else _recalled(entry)
    if content is None:
        with progress(f"compiling with {plugin.release}"):
            content = _compile(plugin, text, description, devices, settings)
        if keep:
            _remember(entry, content)
    placements, _, data = content.partition(b"\n")
    inputs, outputs = (
        [Placement(tuple(map(tuple, blocks))) for blocks in side] for side in json.loads(placements)
    )
    return Compiled(data, inputs, outputs)


def _remember(entry: Path, content: bytes) -> None:
    with suppress(Error):  # A cache that cannot be written only costs time.
        write_file(entry, hashlib.sha256(content).digest() + content)


def _recalled(entry: Path) -> bytes | None:
    """What was remembered, unless it has been damaged since."""
    with suppress(OSError), entry.open("rb") as file:
        digest, content = file.read(32), file.read()
        if hashlib.sha256(content).digest() == digest:
            return content
    return None


def _cache_entry(*contents: str) -> Path:
    folder = os.environ.get("TTRT_CACHE_DIR") or platformdirs.user_cache_dir("ttrt")
    return Path(folder, "compiled", hashlib.sha256(json.dumps(contents).encode()).hexdigest())


def _devices(text: str) -> int:
    """A module states its partitions, unless it comes from PyTorch/XLA or from a person."""
    stated = re.search(r"mhlo\.num_partitions = (\d+)", text)
    mesh = re.search(r"sdy\.mesh @\w+ = <\[([^\]]*)\]", text)
    count = 1
    for size in re.findall(r"=(\d+)", mesh[1] if mesh else ""):
        count *= int(size)
    return max(count, int(stated[1]) if stated else 1)


def _describe(system: PathLike | None, devices: int) -> Record:
    """The system, cut down to the chips in use: the compiler spreads a program over all it sees."""
    description = resolve_system(system or system_for(devices))
    chips = len(description["chip_desc_indices"])
    if chips < devices:
        raise Error(f"the program is for {devices} devices, and {system or 'galaxy'} has {chips}")
    per_chip = ("chip_descs", "chip_desc_indices", "chip_capabilities")
    kept = {name: list(description[name])[:devices] for name in per_chip}
    return description if chips == devices else description | kept | {"chip_channels": []}


def _settings(options: Options) -> dict[str, str]:
    spelled = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in options.items()
    }
    return dict(sorted((_DEFAULTS | spelled).items()))


def _compile(
    plugin: Plugin, text: str, description: Record, devices: int, settings: dict[str, str]
) -> bytes:
    """A line of placements, and then the binary."""
    files = {
        "source.mlir": text.encode(),
        "request.json": json.dumps({"devices": devices, "options": settings}).encode(),
    }
    remembered = _cache_entry(plugin.identity)
    known = _recalled(remembered)
    for schema_hash in itertools.chain([known.decode()] if known else [], plugin.possible_hashes()):
        system = descriptor_of(description, "ttrt", schema_hash)
        with finished_job(files | {"system.ttsys": system}) as job:
            if _WRONG_HASH in job.log:
                continue
            binary = _exported(job.folder / "export", settings.get("export_path"))
            if job.exit_code:
                raise _failure(plugin, job)
            if binary is None:
                raise Error("the compiler wrote no binary; leave its option `backend` unset")
            if known != schema_hash.encode():
                _remember(remembered, schema_hash.encode())
            return (job.folder / "placements.json").read_bytes() + b"\n" + binary
    raise Error(f"{plugin.release} takes no system descriptor that ttrt can write")


def _exported(export: Path, wanted: str | None) -> bytes | None:
    """The binary. All files are copied to `wanted`, those before a failure too."""
    if wanted:
        for file in filter(Path.is_file, export.rglob("*")):
            write_file(wanted / file.relative_to(export), file.read_bytes())
    return next((binary.read_bytes() for binary in export.glob("*.ttnn")), None)


def first_complaint(log: str) -> tuple[str, str]:
    """What a compiler's output first finds wrong, and the text before that on its line."""
    printed = re.sub(r"\x1b\[[\d;]*m", "", log).splitlines()
    lines = [line for line in printed if not re.search(r"\bINFO\| |is experimental", line)]
    if first := next(filter(None, map(_COMPLAINT.search, lines)), None):
        return abridged(first[1], 600), first.string[: first.start()]
    raised = [line for line in lines if re.match(r"[\w.]+Error: ", line)]
    return abridged(raised[-1], 600) if raised else "", ""


def ending(exit_code: int) -> str:
    return f"died of {signal.Signals(-exit_code).name}" if exit_code < 0 else "failed"


def _failure(plugin: Plugin, job: Compilation) -> CompilerError:
    said, location = first_complaint(job.log)
    place, label = origin_of(location).place, LABEL.search(location)
    where = f" on {label[1].rpartition('#')[0]}" if label else ""
    how, why = ending(job.exit_code), f": {said}" if said else ", and gave no reason"
    lacks_headers = "c++config.h" in job.log  # It tried to build Wormhole's firmware.
    advice = "; above optimization_level 0, it needs the system p150" if lacks_headers else ""
    error = CompilerError(f"{place}the compiler ({plugin.release}) {how}{where}{why}{advice}")
    error.complaint = how + why
    return error
