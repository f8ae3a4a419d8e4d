"""`ttrt check`: verify binaries without running them."""

from ttrt.card.check import check_program, in_order, summary
from ttrt.card.system import SYSTEMS, resolve_system
from ttrt.cases.search import find_files
from ttrt.commands.card_warnings import say_warnings, warning_record
from ttrt.commands.console import Console
from ttrt.commands.options import CheckOptions
from ttrt.commands.session import CommandResult, Session
from ttrt.compare.wording import counted
from ttrt.errors import Error, UnsupportedError
from ttrt.executor.host.support import HostCall, host_calls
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
                if system and binary.stage == "TTNN":
                    _require_fit(binary, system)
                _check_binary(binary, system, options, entry, console, brief=len(files) > 1)
    return session.finish()


def _check_binary(
    binary: Binary, system: str, options: CheckOptions, entry: Record, console: Console, brief: bool
) -> None:
    """Among many files, one that fits shows its memory only with `--verbose`."""
    accounts = [
        check_program(
            binary, each.index, system=system or None, l1_small_size=options.l1_small_size
        )
        for each in binary.programs
        if not each.private
    ]
    warnings = in_order(binary, (warning for each in accounts for warning in each.warnings))
    if warnings:
        entry["card_warnings"] = list(map(warning_record, warnings))
        say_warnings(warnings, console)
    entry["memory"] = {account.program.name: account.record() for account in accounts}
    for account in accounts:
        say = console.detail if brief and account.fits else console.say
        for line in account.lines()[len(accounts) == 1 and bool(account.usages) :]:
            say(line)
    calls = host_calls(binary)
    _require_supported(binary, calls, console)
    if warnings and options.strict:
        raise Error(f"{binary.name}: {summary(warnings)}")
    ops = counted(sum(len(program.ops) for program in binary.programs), "op")
    counts = f"{counted(len(binary.programs), 'program')}, {ops}"
    if warnings:
        counts += f", {counted(len(warnings), 'card warning')}"
        console.say(f"{binary.name}: {summary(warnings)}; {counts}", "warning")
    else:
        console.say(f"{binary.name}: ok, {counts}", "good")
    if calls:
        entry["host_code"] = _say_host_code(binary.name, calls, console)


def _systems(given: str) -> list[str]:
    if not given or given in SYSTEMS:
        return [given]
    found = [str(path.absolute()) for path in find_files([given], ".ttsys")]
    if not found:
        raise Error(f"{given}: there are no .ttsys files here")
    return found


def _say_host_code(path: str, calls: list[HostCall], console: Console) -> str:
    """Returns what `run` would use: "text", or "native" if any call needs the flag."""
    needs = f"{path} needs host code for {counted(len(calls), 'op')}"
    if native := [call for call in calls if call.needs_native_code]:
        console.warn(
            f"note: {needs}. `run` refuses it without --allow-native-code, "
            f"because of {native[0].op}: {native[0].why_not}"
        )
        return "native"
    console.say(f"{needs}, which runs from its text with no flag")
    return "text"


def _require_supported(binary: Binary, calls: list[HostCall], console: Console) -> None:
    kinds: dict[tuple[str, str | None], list[Op]] = {}
    for op in binary.unsupported_ops():
        kinds.setdefault((op.name, op.unsupported), []).append(op)
    for call in calls:
        if call.unsupported:
            kinds.setdefault((call.op.name, call.unsupported), []).append(call.op)
    if kinds:
        rows = [(name, len(ops), why, repr(ops[0])) for (name, why), ops in kinds.items()]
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
