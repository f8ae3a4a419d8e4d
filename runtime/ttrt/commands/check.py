"""`ttrt check`: verify binaries without running them."""

from ttrt.analysis.card import CardWarning, check_card, summary
from ttrt.cases.search import find_files
from ttrt.commands.card_warnings import say_warnings, warning_record
from ttrt.commands.console import Console, counted
from ttrt.commands.options import CheckOptions
from ttrt.commands.session import CommandResult, Session
from ttrt.device.system import SYSTEMS, resolve_system
from ttrt.errors import Error, UnsupportedError
from ttrt.ir.fields import Record
from ttrt.ir.program import Binary, Op

# What a compiled program depends on. Other figures differ even between chips of one type.
_BINDING_FIGURES = ("arch", "grid_size", "l1_size", "num_dram_channels", "dram_channel_size")


def check(options: CheckOptions, console: Console) -> CommandResult:
    session = Session("check", options, console)
    files = session.files(".ttnn", ".ttm")
    if not files:
        console.warn("note: there are no binaries to check")
    for path in files:
        for system in _systems(options.system_desc or ""):
            with session.attempt(path, system_desc=system or "system queried") as (_, entry):
                binary = session.load(path)
                if options.save_artifacts:
                    session.artifacts.save_copy(path, bytes(binary.data))
                _require_supported(binary, console)
                if system:
                    _require_fit(binary, system)
                warnings = check_card(
                    binary,
                    system=system or None,
                    l1_small_size=options.l1_small_size,
                )
                if warnings:
                    entry["card_warnings"] = list(map(warning_record, warnings))
                    say_warnings(warnings, console)
                if warnings and options.strict:
                    raise Error(f"{path}: {summary(warnings)}")
                console.say(f"{path}: ok, {_counts(binary, warnings)}", "good")
    return session.finish()


def _counts(binary: Binary, warnings: list[CardWarning]) -> str:
    ops = counted(sum(len(program.ops) for program in binary.programs), "op")
    counts = f"{counted(len(binary.programs), 'program')}, {ops}"
    return f"{counts}, {counted(len(warnings), 'card warning')}" if warnings else counts


def _systems(given: str) -> list[str]:
    if not given or given in SYSTEMS:
        return [given]
    found = [str(path.absolute()) for path in find_files([given], ".ttsys")]
    if not found:
        raise Error(f"{given}: there are no .ttsys files here")
    return found


def _require_supported(binary: Binary, console: Console) -> None:
    kinds: dict[tuple[str, str | None], list[Op]] = {}
    for op in binary.unsupported_ops():
        kinds.setdefault((op.name, op.unsupported), []).append(op)
    if kinds:
        rows = [(ops[0].name, len(ops), ops[0].unsupported, repr(ops[0])) for ops in kinds.values()]
        console.table(("unsupported op", "uses", "why", "first use"), rows)
        names = ", ".join(sorted({name for name, _ in kinds}))
        raise UnsupportedError(f"{binary.name}: it has ops that ttrt cannot run: {names}")


def _require_fit(binary: Binary, system: str) -> None:
    def chip(description: Record | None) -> Record:
        return next(iter((description or {}).get("chip_descs") or ()), {})

    offered = resolve_system(system)
    ours, theirs = chip(binary.system), chip(offered)
    for figure in _BINDING_FIGURES:
        if ours.get(figure) != theirs.get(figure):
            raise Error(
                f"{binary.name} was compiled for {figure} {ours.get(figure)}, "
                f"and {system} has {theirs.get(figure)}"
            )
    needed, chips = binary.mesh_shape[0] * binary.mesh_shape[1], offered["chip_desc_indices"] or ()
    if needed > len(chips):
        raise Error(f"{binary.name} needs {needed} chips, and {system} has {len(chips)}")
