"""What a card would refuse, or do otherwise than ttrt. It is known without running anything."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ttrt.card.chip import Chip
from ttrt.card.launch import RELEASE, Breach, Harm, Launch
from ttrt.card.memory import memory_breaches
from ttrt.card.ops import launch_of
from ttrt.card.sharing import sharing_breaches
from ttrt.card.system import describe, resolve_system, system_for
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt.errors import Error, located, printable
from ttrt.files import PathLike
from ttrt.ir.calls import Linker
from ttrt.ir.fields import Record
from ttrt.ir.locations import source_line
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import spec_of

_OUTCOMES = {
    Harm.REFUSED: "refuse",
    Harm.MEMORY: "run out of memory in",
    Harm.RESULT: "give another type in",
    Harm.VALUES: "compute other values in",
}


@dataclass(frozen=True)
class CardWarning:
    """One rule that one op breaks."""

    op: Op
    kind: Harm
    rule: str
    found: str
    """How the op stands against the rule."""
    remedy: str
    release: str = RELEASE
    """The release of ttnn in which the rule was seen."""

    @property
    def source(self) -> str | None:
        """The line of the user's code, such as `model.py:47`, if the op's location has one."""
        return source_line(self.op.location)

    @property
    def place(self) -> str:
        return f"{self.source}: {self.op}" if self.source else repr(self.op)

    def __str__(self) -> str:
        return printable(
            f"{self.place}: {self.rule} (ttnn {self.release}); {self.found}. {self.remedy}"
        )


def check_card(
    binary: Binary,
    program: int | str | None = None,
    *,
    system: PathLike | None = None,
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES,
    trace_region_size: int = 0,
) -> list[CardWarning]:
    """The warnings on one program and all that it calls, or on every public program.

    The card is the one that the binary was compiled for, unless `system` names another.
    """
    if not isinstance(binary, Binary):
        raise Error(f"expected a binary from ttrt.load, not {type(binary).__name__}")
    public = [each for each in binary.programs if not each.private]
    chip = Chip.of(_description(binary, system), l1_small_size, trace_region_size)
    found: dict[tuple[Op, str], CardWarning] = {}
    with located(binary.name):
        for root in public if program is None else [binary.program(program)]:
            for op, breach in _breaches(binary, root, chip):
                found.setdefault((op, breach.rule), CardWarning(op, *breach))
    order = {each.name: each.index for each in binary.programs}
    return sorted(found.values(), key=lambda each: (order[each.op.program], each.op.index))


def summary(warnings: Sequence[CardWarning]) -> str:
    """One line on some warnings: how many, and the first."""
    first, more = warnings[0], f", and {len(warnings) - 1:,} more" if warnings[1:] else ""
    op, source = first.op, f" at {first.source}" if first.source else ""
    return printable(
        f"a card would {_OUTCOMES[first.kind]} op {op.index} ({op.name}){source}{more}"
    )


def _description(binary: Binary, system: PathLike | None) -> Record:
    if system is not None:
        return resolve_system(system)
    own = binary.system
    rows, columns = binary.mesh_shape
    return own if own and own["chip_descs"] else describe(system_for(rows * columns))


def _breaches(binary: Binary, root: Program, chip: Chip) -> Iterator[tuple[Op, Breach]]:
    programs = binary.reachable(root)
    ops = (op for each in programs for op in each.ops if not op.unsupported)
    launches = {op: launch_of(op, chip, root.mesh_shape) for op in ops if not spec_of(op).steers}
    for op, launch in launches.items():
        yield from ((op, breach) for breach in launch.breaches)
    yield from _trace_breaches(binary, programs, launches)
    if not binary.unsupported_ops(root):  # Such an op hides tensors from a walk.
        body = Linker(binary.programs).body(root.index)
        yield from sharing_breaches(body, launches)
        yield from memory_breaches(body, launches, chip)


def _recorded_ops(program: Program) -> Iterator[Op]:
    is_recording = False
    for op in program.ops:
        is_recording &= op.name != "end_trace_capture"
        if is_recording:
            yield op
        is_recording |= op.name == "begin_trace_capture"


def _trace_breaches(
    binary: Binary, programs: list[Program], launches: dict[Op, Launch]
) -> Iterator[tuple[Op, Breach]]:
    rule = "a trace cannot hold a write from the host, or a read to it"
    for program in programs:
        recorded = list(_recorded_ops(program))
        callees = {binary.programs[index] for op in recorded for index in op.callees}
        called = {each for callee in callees for each in binary.reachable(callee)}
        for op in recorded + [op for each in called for op in each.ops]:
            if op in launches and launches[op].meets_host:
                found = f"{program} records this op"
                yield op, Breach(Harm.REFUSED, rule, found, "Move the op out of the trace.")
