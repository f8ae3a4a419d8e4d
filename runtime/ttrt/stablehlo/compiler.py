"""StableHLO to a binary, with no card: the compiler's process, its errors, and a cache."""

import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from ttrt.card.system import descriptor_of, resolve_system, system_for
from ttrt.errors import Error, abridged
from ttrt.files import PathLike, write_file
from ttrt.formats.flatbuffers.schema import Record
from ttrt.stablehlo.module import LABEL, origin_of
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.plugin import Plugin, installed_plugin

Options = Mapping[str, str | int | float | bool]

# The plugin leaves host code out of what it exports, and weights would be prepared by such code.
_DEFAULTS = {"enable_const_eval_on_cpu": "false", "export_tensors": "false"}
_WRONG_HASH = "system desc schema mismatch"
_COMPLAINT = re.compile(r"(?:\berror: |\b(?:ERR|FATL)\| |Assertion |what\(\): +|LLVM ERROR: )(.*)")


class Compiled(NamedTuple):
    data: bytes
    inputs: list[Placement]
    outputs: list[Placement]
    """Where the compiler put each result. Either list may be empty on one device."""


@contextmanager
def progress(activity: str) -> Iterator[None]:
    """Show `activity` and a clock while the block runs, if someone is watching."""
    console = Console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("ttrt: {task.description}", markup=False),
        TimeElapsedColumn(),
    )
    watched = console.is_terminal or console.is_jupyter
    with Progress(*columns, console=console, transient=True, disable=not watched) as display:
        display.add_task(activity, total=None)
        yield


def compile_stablehlo(
    text: str, system: PathLike | None = None, options: Options | None = None
) -> Compiled:
    """Compile `text`, or fetch what the same compiler made of it before."""
    plugin, devices = installed_plugin(), _devices(text)
    description, settings = _describe(system, devices), _settings(options or {})
    entry = _cache_entry(plugin.identity, text, repr(description), json.dumps(settings))
    binary, placements = entry.with_suffix(".ttnn"), entry.with_suffix(".json")
    if "export_path" not in settings:  # Someone who asks for the compiler's files needs a run.
        with suppress(OSError, ValueError):
            return _compiled(binary.read_bytes(), placements.read_text())
    with progress(f"compiling with {plugin.release}"):
        data, found = _compile(plugin, text, description, devices, settings)
    with suppress(Error):  # A cache that cannot be written only costs time.
        write_file(binary, data)
        write_file(placements, found)
    return _compiled(data, found)


def _compiled(data: bytes, placements: str) -> Compiled:
    inputs, outputs = (
        [Placement(tuple(map(tuple, blocks))) for blocks in side] for side in json.loads(placements)
    )
    return Compiled(data, inputs, outputs)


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
) -> tuple[bytes, str]:
    remembered = _cache_entry(plugin.identity).with_suffix(".hash")
    known = [remembered.read_text()] if remembered.is_file() else []
    for schema_hash in known or plugin.possible_hashes():
        with tempfile.TemporaryDirectory(prefix="ttrt-compile-") as scratch:
            folder = Path(scratch)
            (folder / "system.ttsys").write_bytes(descriptor_of(description, "ttrt", schema_hash))
            run = _run(folder, text, devices, settings)
            if _WRONG_HASH in run.stdout:
                continue
            if run.returncode:
                raise Error(_failure(plugin, run))
            with suppress(Error):
                write_file(remembered, schema_hash)
            return _exported(folder, settings), (folder / "placements.json").read_text()
    raise Error(f"{plugin.release} takes no system descriptor that ttrt can write")


def _run(
    folder: Path, text: str, devices: int, settings: dict[str, str]
) -> subprocess.CompletedProcess[str]:
    request = {"devices": devices, "options": settings | {"export_path": str(folder / "export")}}
    (folder / "request.json").write_text(json.dumps(request))
    (folder / "source.mlir").write_text(text, encoding="utf-8")
    environment = os.environ | {
        "TT_COMPILE_ONLY_SYSTEM_DESC": str(folder / "system.ttsys"),
        "TMPDIR": str(folder),  # The plugin keeps files there under fixed names.
        "JAX_PLATFORMS": "tt",
    }
    return subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("worker.py"), folder],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )


def _exported(folder: Path, settings: dict[str, str]) -> bytes:
    export = folder / "export"
    if wanted := settings.get("export_path"):
        for file in filter(Path.is_file, export.rglob("*")):
            write_file(wanted / file.relative_to(export), file.read_bytes())
    for binary in export.glob("*.ttnn"):
        return binary.read_bytes()
    raise Error("the compiler wrote no binary; leave its option `backend` at the default")


def _failure(plugin: Plugin, run: subprocess.CompletedProcess[str]) -> str:
    """The compiler's first complaint, at the source line that it names."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", run.stdout).splitlines()
    complaints = (found for line in lines if (found := _COMPLAINT.search(line)))
    first = next(complaints, None)
    raised = [line for line in lines if re.match(r"[\w.]+Error: ", line)]
    message = first[1] if first else (raised or lines or ["it printed nothing"])[-1]
    how = f"died of {signal.Signals(-run.returncode).name}" if run.returncode < 0 else "failed"
    location = first.string[: first.start()] if first else ""
    place, label = origin_of(location).place, LABEL.search(location)
    where = f" on {label[1].rpartition('#')[0]}" if label else ""
    return f"{place}the compiler ({plugin.release}) {how}{where}: {abridged(message, 600)}"
