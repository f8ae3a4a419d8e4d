"""What a card would refuse, or do otherwise than ttrt. It is known without running anything."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from ttrt.card import explanation
from ttrt.card.account import Usage
from ttrt.card.chip import Chip
from ttrt.card.launch import RELEASE, Breach, Harm, Launch
from ttrt.card.memory import Ledger, shortage_rule
from ttrt.card.ops import launch_of
from ttrt.card.sharing import sharing_breaches
from ttrt.card.system import describe, resolve_system, system_for
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES, Allocation
from ttrt.errors import Error, located, printable
from ttrt.files import PathLike
from ttrt.gc_pause import gc_paused
from ttrt.ir.calls import Linker
from ttrt.ir.fields import Record
from ttrt.ir.locations import source_line
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import BufferType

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

    @property
    def explanation(self) -> str:
        return f"{self.rule} (ttnn {self.release}); {self.found}. {self.remedy}"

    def __str__(self) -> str:
        return printable(f"{self.place}: {self.explanation}")


@dataclass(eq=False)
class Account:
    """What a card would make of one program: its warnings, and what fills its memory."""

    program: Program
    warnings: list[CardWarning]
    usages: list[Usage] = field(default_factory=list)
    """Of DRAM, L1, and any other region in use."""
    ops: Sequence[Op] = ()
    """In the order of a run, with those of the programs that it calls."""
    leaks: Sequence[Allocation] = ()
    """What is neither freed, returned nor cached when the program ends."""
    unknown: str = "has ops whose memory is not known"
    """Why there are no `usages`, if there are none."""

    @property
    def dram(self) -> Usage | None:
        return self.usages[0] if self.usages else None

    @property
    def l1(self) -> Usage | None:
        return self.usages[1] if self.usages else None

    @property
    def fits(self) -> bool | None:
        """Whether it has room in DRAM and L1. A card may refuse it still: see `warnings`."""
        is_short = any(warning.kind is Harm.MEMORY for warning in self.warnings)
        if is_short or any(usage.excess for usage in self.usages):
            return False
        return True if self.usages else None

    @property
    def headline(self) -> str:
        verdict = {True: "fits", False: "does not fit", None: self.unknown}
        others = [warning for warning in self.warnings if warning.kind is not Harm.MEMORY]
        also = f", {'but' if self.fits else 'and'} {summary(others)}" if others else ""
        return f"{self.program} {verdict[self.fits]}{also}"

    def lines(self, *, brief: bool = False) -> list[str]:
        """The headline and each region's peak. Unless `brief`, also what fills it."""
        lines = [self.headline]
        for usage in self.usages:
            if usage.peak or usage is self.dram:
                lines.append(f"{explanation.fullness(usage)}, {explanation.where(usage)}")
            if usage.excess or (usage is self.dram and not brief):
                lines += explanation.contents(usage)
            if usage.excess and usage is self.dram:
                lines += explanation.remedies(usage, math.prod(self.program.mesh_shape))
        return lines

    def record(self) -> Record:
        return {"fits": self.fits} | {usage.name.lower(): usage.record() for usage in self.usages}

    def __repr__(self) -> str:
        """Each rule that is broken follows the lines once, unless they have already said it."""
        by_rule = {warning.rule: warning for warning in reversed(self.warnings)}
        by_rule.pop(shortage_rule(BufferType.DRAM), None)
        return "\n".join([*self.lines(), *(f"warning: {w}" for w in reversed(by_rule.values()))])


def check_program(
    binary: Binary,
    program: int | str = 0,
    *,
    system: PathLike | None = None,
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES,
    trace_region_size: int = 0,
    kinds: Mapping[int, str] | None = None,
) -> Account:
    """One program and all that it calls, on the card that it was compiled for or on `system`.

    `kinds` says of inputs, by position, that they are "weights", "caches" or "activations".
    """
    _require_binary(binary)
    chip = Chip.of(_description(binary, system), l1_small_size, trace_region_size)
    root = binary.program(program)
    programs, account = binary.reachable(root), Account(root, [])
    if binary.stage != "TTNN":
        account.unknown = f"is {binary.stage}, which has no layouts yet for a card to check"
        return account
    with located(binary.name), gc_paused():
        ops = (op for each in programs for op in each.ops if not op.unsupported)
        launches = {
            op: launch_of(op, chip, root.mesh_shape) for op in ops if not spec_of(op).steers
        }
        breaches = [(op, breach) for op, launch in launches.items() for breach in launch.breaches]
        breaches += _trace_breaches(binary, programs, launches)
        if not binary.unsupported_ops(root):  # Such an op hides tensors from a walk.
            body = Linker(binary.programs).body(root.index)
            ledger = Ledger(body, launches, chip, kinds or {})
            breaches += sharing_breaches(body, launches) + ledger.breaches
            dram, l1, *others = map(ledger.usage, BufferType)
            account.usages = [dram, l1, *(usage for usage in others if usage.peak)]
            account.ops, account.leaks = ledger.ops, ledger.leaks
    account.warnings = in_order(binary, (CardWarning(op, *breach) for op, breach in breaches))
    return account


def check_card(
    binary: Binary,
    program: int | str | None = None,
    *,
    system: PathLike | None = None,
    l1_small_size: int = DEFAULT_L1_SMALL_BYTES,
    trace_region_size: int = 0,
) -> list[CardWarning]:
    """The warnings on one program and all that it calls, or on every public program."""
    _require_binary(binary)
    public = [each.index for each in binary.programs if not each.private]
    check = partial(
        check_program,
        binary,
        system=system,
        l1_small_size=l1_small_size,
        trace_region_size=trace_region_size,
    )
    accounts = map(check, public if program is None else [program])
    return in_order(binary, (warning for each in accounts for warning in each.warnings))


def in_order(binary: Binary, warnings: Iterable[CardWarning]) -> list[CardWarning]:
    """As the binary has their ops, and each rule once for an op."""
    found: dict[tuple[Op, str], CardWarning] = {}
    for warning in warnings:
        found.setdefault((warning.op, warning.rule), warning)
    order = {each.name: each.index for each in binary.programs}
    return sorted(found.values(), key=lambda each: (order[each.op.program], each.op.index))


def summary(warnings: Sequence[CardWarning], *, with_rule: bool = False) -> str:
    """One line on some warnings: how many, and the first of those that would stop the run."""
    first = min(warnings, key=lambda each: each.kind not in (Harm.REFUSED, Harm.MEMORY))
    more = f", and {len(warnings) - 1:,} more" if warnings[1:] else ""
    op, source = first.op, f" at {first.source}" if first.source else ""
    text = f"a card would {_OUTCOMES[first.kind]} op {op.index} ({op.name}){source}{more}"
    return printable(f"{text}: {first.explanation}" if with_rule else text)


def _require_binary(binary: Binary) -> None:
    if not isinstance(binary, Binary):
        raise Error(f"expected a binary from ttrt.load, not {type(binary).__name__}")


def _description(binary: Binary, system: PathLike | None) -> Record:
    if system is not None:
        return resolve_system(system)
    own = binary.system
    rows, columns = binary.mesh_shape
    return own if own and own["chip_descs"] else describe(system_for(rows * columns))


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
