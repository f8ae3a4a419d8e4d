"""Find the modules in a file or a log, and choose among them. Nothing here parses their ops."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ttrt.errors import Error, abridged
from ttrt.formats.mlir import bounds
from ttrt.formats.mlir.logs import unwrapped
from ttrt.formats.mlir.scanner import SPACE, ParseError, Scanner
from ttrt.formats.mlir.source import ALIAS
from ttrt.formats.mlir.stages import STAGES, TTNN, stage_of

_BANNER = re.compile(
    r"IR Dump (?P<when>Before|After) (?P<pass>\S++[^\n]{0,400}?)(?: \('[^\n]*+| //-[^\n]*+| \*\*\*)"
    r"|MLIR Module (?P<name>\w++):|END OF MLIR MODULE|// -----[ \t]*+$",
    re.M,
)
_MODULE = r'(?:builtin\.)?module\s*+(?:@(?P<symbol>[\w$.-]++|"[^"\n]*+")|attributes\b|\{)'
# Only what is surely MLIR may start in the middle of a line, after whatever the log had there.
_ITEM = re.compile(
    rf'//[^\n]*+|(?<!\S)(?P<module>{_MODULE}|"builtin\.module"\()|(?P<resources>\{{-#)'
    rf"|(?:^[ \t]*+|(?<=\s)(?=#\w++ = (?:loc\(|#\w)))(?P<alias>{ALIAS})\s*+=\s*+"
    r'|^[ \t]*+(?P<op>(?:%[\w:]++ = )?"\w++\.[\w.]++"\(|\w++\.\w++ (?:\w++ )?@|func\.func\b)',
    re.M,
)
_AFTER_DAMAGE = re.compile(rf'^(?:{ALIAS} =|module\b|"builtin\.module")', re.M)
_SIGNATURE_GOES_ON = re.compile(rf"{SPACE}(?=-> |attributes\s*+\{{|\{{\s|: \(|\(\s*+%)")
_ALIAS_USE = re.compile(rf"{ALIAS}(?![.<])")
_SPACE = re.compile(SPACE)
_EXPECTS_ERROR = re.compile(r"// *+(?:RUN: *+not |expected-error|XFAIL:)")
_LISTED = 8  # Choices, in a message.


class _Item(NamedTuple):
    """An outermost piece of MLIR: a module, another op, an alias's definition, or resources."""

    start: int
    end: int
    kind: str
    name: str


@dataclass
class _Log:
    text: str
    aliases: dict[str, list[_Item]] = field(default_factory=dict)  # All definitions, in order.

    def aliases_used(self, item: _Item) -> set[str]:
        return set(_ALIAS_USE.findall(self.text, item.start, item.end))


@dataclass(eq=False, repr=False)
class Dump:
    """One module of a file, or the functions that stand in it with no module around them."""

    log: _Log
    items: list[_Item]
    number: int  # Its place among the file's dumps, from 1.
    line: int
    name: str = ""  # What tt-xla's log calls it, as in "shlo_frontend".
    pass_name: str = ""  # The pass that it was printed for, as in "Canonicalizer (canonicalize)".
    is_before: bool = False  # Whether that pass had yet to run.
    graph: int = 0  # Dumps of one compilation share this number.

    @cached_property
    def stage(self) -> str | None:
        return stage_of(self.log.text[self.items[0].start : self.items[-1].end])

    @property
    def is_module(self) -> bool:
        """A pass over functions may print one alone, without those that it calls."""
        return any(item.kind == "module" for item in self.items)

    @property
    def symbol(self) -> str:
        return next((item.name for item in self.items if item.kind == "module"), "")

    @property
    def is_meant_to_fail(self) -> bool:
        """Whether its file is a test of the compiler that expects an error."""
        return _EXPECTS_ERROR.search(self.log.text) is not None

    @property
    def text(self) -> str:
        """It parses by itself. `placed` gives it with the line numbers of the file."""
        items = sorted(self.with_shared_aliases())
        return _only(items, self.log.text, items[0].start, items[-1].end) + "\n"

    def with_shared_aliases(self) -> list[_Item]:
        """Modules that were written by hand may rely on definitions before an earlier one."""
        items = list(self.items)
        defined = {item.name for item in items if item.kind == "alias"}
        for item in items:
            for name in self.log.aliases_used(item) - defined:
                defined.add(name)
                definitions = self.log.aliases.get(name, [])
                count = bisect(definitions, self.items[0])
                items += definitions[max(count - 1, 0) : count]
        return items

    def __repr__(self) -> str:
        when = f"{'before' if self.is_before else 'after'} {self.pass_name}"
        label = self.name or (self.pass_name and when)
        named = f" {abridged(label, 80)}," if label else ""
        return f"dump {self.number} ({self.stage or 'MLIR'},{named} line {self.line})"


def find_dumps(text: str) -> list[Dump]:
    """The dumps of `text`, in order. One that is damaged gives its error when it is parsed."""
    if len(text) > bounds.CHARACTERS:
        raise Error(f"its text is past the limit of {bounds.CHARACTERS:,} characters")
    log = _Log(unwrapped(text))
    dumps: list[Dump] = []
    line, counted = 1, 0
    for banner, start, end in _sections(log.text):
        for items in _grouped(log, _items(log.text[start:end], start)):
            if len(dumps) == bounds.DUMPS:
                raise Error(f"the file is past the limit of {bounds.DUMPS:,} dumps")
            line, counted = line + log.text.count("\n", counted, items[0].start), items[0].start
            dumps.append(Dump(log, items, len(dumps) + 1, line, *banner))
            banner = ("", "", False)
    _number_graphs(dumps)
    return dumps


def choose(
    dumps: Sequence[Dump], wanted: str | None = None, stages: Sequence[str] = STAGES
) -> list[Dump]:
    """One dump of each graph, all of one stage. By default that is the latest of `stages`.

    `wanted` is a stage, a dump's name or number, or a pass, which stands for the dump after it.
    """
    if wanted is None:
        found = [dump for dump in dumps if dump.stage in stages]
        found = found or [dump for dump in dumps if dump.stage] or list(dumps)
    elif not (found := [dump for dump in dumps if wanted.lower() in _keys(dump)]):
        choices = dict.fromkeys(filter(None, (dump.name or dump.stage for dump in dumps)))
        names = "".join(f"{abridged(choice, 40)}, " for choice in list(choices)[:_LISTED])
        raise Error(
            f"it has no stage {abridged(wanted, 60)!r}; try {names}a pass, "
            f"or a dump's number up to {len(dumps)}"
        )
    stage = max(found, key=_rank).stage
    # TTNN is whole only at the end of its stage, and the others are closest to the model at first.
    ordered = reversed(found) if stage == TTNN else found
    best: dict[int, Dump] = {}
    for dump in sorted(ordered, key=lambda dump: (not dump.is_module, bool(dump.pass_name))):
        if dump.stage == stage:
            best.setdefault(dump.graph, dump)
    return sorted(best.values(), key=lambda dump: dump.number)


def notice(dumps: Sequence[Dump], taken: Sequence[Dump]) -> str | None:
    """What to tell a user of a choice, to follow "FILE has"."""
    if len(dumps) == 1:
        return None
    stages = ", ".join(dict.fromkeys(dump.stage for dump in dumps if dump.stage))
    several = f"{len(taken)} modules: their functions are its programs, in order"
    if len(taken) == len(dumps):
        return several
    which = f"{taken[0]} is taken" if len(taken) == 1 else f"{taken[0].stage} is taken, {several}"
    return f"{len(dumps)} dumps, of {stages or 'MLIR'}; {which}. --stage takes another"


def placed(dumps: Sequence[Dump]) -> str:
    """The file with all else blanked out, so that a parser's line numbers are the file's."""
    if len(dumps) > bounds.MODULES:
        raise Error(f"the file is past the limit of {bounds.MODULES:,} modules")
    text = dumps[0].log.text
    items = sorted({item for dump in dumps for item in dump.with_shared_aliases()})
    return _only(items, text, 0, len(text))


def _only(items: Iterable[_Item], text: str, start: int, end: int) -> str:
    parts: list[str] = []
    for item in (*items, _Item(end, end, "", "")):
        gap = text[start : item.start]
        parts += (
            gap if _SPACE.fullmatch(gap) else "\n" * gap.count("\n"),
            text[item.start : item.end],
        )
        start = item.end
    return "".join(parts)


def _sections(text: str) -> Iterator[tuple[tuple[str, str, bool], int, int]]:
    """What lies between banners, with the name or the pass that the one before it gives."""
    label, start = ("", "", False), 0
    for banner in _BANNER.finditer(text):
        yield label, start, banner.start()
        label = banner["name"] or "", banner["pass"] or "", banner["when"] == "Before"
        start = banner.end()
    yield label, start, len(text)


def _items(section: str, offset: int) -> Iterator[_Item]:
    scanner, damaged = Scanner(section, str), 0
    while found := _ITEM.search(section, scanner.position):
        scanner.position = found.end()
        if not (kind := found.lastgroup):
            continue
        try:
            if kind == "alias":
                scanner.pass_line()
            else:
                scanner.position = found.start(kind)
                scanner.group() if kind == "resources" else _pass_op(scanner)
        except ParseError:
            damaged += 1  # Each may have been followed to the end of the section.
            after = damaged < bounds.DAMAGED and _AFTER_DAMAGE.search(section, found.end())
            scanner.position = after.start() if after else len(section)
        scanner.position = max(scanner.position, found.end())
        name = found["alias"] or found["symbol"] or ""
        yield _Item(offset + found.start(kind), offset + scanner.position, kind, name)


def _pass_op(scanner: Scanner) -> None:
    """An op ends with its body. A log's next line might look like more of it."""
    scanner.pass_line()
    while scanner.match(_SIGNATURE_GOES_ON):
        scanner.pass_line()


def _grouped(log: _Log, items: Iterable[_Item]) -> Iterator[list[_Item]]:
    """A dump is some aliases, then its ops, then the locations that those lack, and resources."""
    dump: list[_Item] = []
    waiting: list[_Item] = []  # Aliases that may be this dump's or the next one's.
    defined: set[str] = set()
    used: set[str] = set()
    is_module = False
    for item in items:
        if item.kind == "alias":
            log.aliases.setdefault(item.name, []).append(item)
            waiting.append(item)
            if item.name in defined or item.name not in used:
                continue
        elif item.kind != "resources":
            is_redefined = any(alias.name in defined for alias in waiting)
            if dump and (is_module or is_redefined or item.kind == "module"):
                yield dump
                dump, defined, used = [], set(), set()
            is_module = item.kind == "module"
            used |= {name for name in log.aliases_used(item) if name.startswith("#loc")}
        defined.update(alias.name for alias in waiting)
        dump += waiting if item.kind == "alias" else [*waiting, item]
        waiting = []
    if dump:
        yield dump
    elif waiting:
        yield waiting


def _number_graphs(dumps: Sequence[Dump]) -> None:
    latest: dict[str, Dump] = {}
    names: dict[int, set[str]] = {}
    for previous, dump in zip([None, *dumps], dumps, strict=False):
        before = latest.get(dump.symbol) if dump.symbol else previous
        if before is None:
            goes_on = False
        elif dump.name:
            goes_on = dump.name not in names[before.graph]
        elif dump.pass_name or before.pass_name:
            goes_on = not (before.stage == TTNN and dump.stage in STAGES[:2])
        else:
            goes_on = _rank(dump) > _rank(before)
        dump.graph = before.graph if before and goes_on else len(names) + 1
        names.setdefault(dump.graph, set()).add(dump.name)
        latest[dump.symbol] = dump


def _rank(dump: Dump) -> int:
    return STAGES.index(dump.stage) if dump.stage in STAGES else -1


def _keys(dump: Dump) -> list[str]:
    passes = [] if dump.is_before else re.findall(r"[\w-]+", dump.pass_name.partition("{")[0])
    return [key.lower() for key in (str(dump.number), dump.stage or "", dump.name, *passes) if key]
