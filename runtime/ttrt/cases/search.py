"""Find the binaries and the saved cases under a folder. No torch."""

import os
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ttrt.cases.layout import EXPECTED, INPUTS, SOURCE, XFAIL
from ttrt.errors import Error, located
from ttrt.files import PathLike
from ttrt.formats.loader import NoProgramError, read_dumps
from ttrt.formats.mlir.dumps import choose
from ttrt.formats.mlir.stages import STAGES, TTIR, TTNN

Note = Callable[[str], None]
"""Is told of each file that looks like a program and is left out, or of how many."""

_DUMP_NAME = re.compile(r"(.*?)(?:[._-]ttnn)?\.mlir", re.IGNORECASE | re.DOTALL)
_STAGE_IN_NAME = re.compile(r"(?<![a-z])(?:vhlo|shlo|stablehlo|ttir)(?![a-z])", re.IGNORECASE)
_TEXT_SUFFIXES = (".mlir", ".ttir")


def _ignore(note: str) -> None:
    pass


class Folder:
    """The entries of one folder. Suffixes match in any case."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with located(path), os.scandir(path) as scan:
            # macOS keeps a file's attributes in `._NAME`.
            entries = [entry.name for entry in scan if not entry.name.startswith("._")]
        names = {name: os.path.isdir(path / name) for name in sorted(entries)}
        self.folders = [path / name for name, is_folder in names.items() if is_folder]
        self.files = [path / name for name, is_folder in names.items() if not is_folder]
        self.passed_over: Counter[str] = Counter()
        """How many files of MLIR text were not taken, by the reason."""
        self._case_names = {
            file.name[: -len(ending)]
            for file in self.files
            for ending in (INPUTS, EXPECTED, XFAIL)
            if file.name.lower().endswith(ending)
        }

    def named(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def is_artifact(self, file: Path) -> bool:
        """Whether it is the copy that `--save-artifacts` keeps, as `NAME/NAME`."""
        return file.name == self.path.name and file.stem not in self._case_names

    def dumps(self, note: Note) -> dict[Path, str]:
        """The programs here that are text, with their stages. Each counts at its latest."""
        binaries = {binary.stem: binary for binary in self.named(".ttnn")}
        own = {name + SOURCE for name in self._case_names}
        texts = (file for file in self.named(*_TEXT_SUFFIXES) if file.name not in own)
        stages = {file: stage for file in texts if (stage := self._stage(file))}
        latest = TTNN if binaries else max(stages.values(), key=STAGES.index, default=TTNN)
        found = {}
        for file, stage in stages.items():
            is_case = file.stem in self._case_names
            binary = binaries.get(file.stem if is_case else _DUMP_NAME.sub(r"\1", file.name))
            is_dump = not is_case and _STAGE_IN_NAME.search(file.stem + file.suffix)
            if stage != latest and (binary or is_dump):
                self.passed_over["an earlier stage of a program in the same folder"] += 1
            elif binary:
                note(f"{file} is left out, as the text of {binary.name}; name it to use it")
            else:
                found[file] = stage
        return found

    def _stage(self, file: Path) -> str | None:
        try:
            dump = choose(read_dumps(file))[0]
        except NoProgramError:
            reason = "no module"
        except Error:
            return TTNN  # It may be of any stage. It is taken, and so its error is reported.
        else:
            if dump.stage in STAGES and not dump.is_meant_to_fail:
                return dump.stage
            reason = f"{dump.stage or 'another dialect'}, which ttrt does not run"
            reason = "a test that expects an error" if dump.stage in STAGES else reason
        self.passed_over[reason] += 1
        return None

    def cases(self, note: Note, *, recording: bool = False) -> list[Path]:
        """The binary of each case, even of one that has lost it, and any link that is broken."""
        found, dumps = self.named(".ttnn"), self.dumps(note)
        # Compilers leave dumps beside their binaries, and that must not fail a suite of those.
        taken = {TTNN} if recording or not found else set()
        if recording and not found and TTNN not in dumps.values():
            taken.add(TTIR)
        for dump, stage in dumps.items():
            if stage in taken or dump.stem in self._case_names:
                found.append(dump)
            elif stage == TTNN:
                note(f"{dump} is left out, since it is not recorded; --update makes it a case")
            else:
                self.passed_over[f"{stage} that is not recorded"] += 1
        # Text that should be a case's program, and cannot be, gets an error that says what it is.
        texts = {file.stem: file for file in self.named(*_TEXT_SUFFIXES)}
        lost = self._case_names - {file.stem for file in found}
        found += [texts.get(name, self.path / f"{name}.ttnn") for name in lost]
        # It may have led to a folder of cases. Editors use hidden ones as locks.
        broken = (f for f in self.files if not f.name.startswith(".") and not os.path.exists(f))
        found += [f for f in broken if not f.name.lower().endswith((INPUTS, EXPECTED, XFAIL))]
        for file in self.named(".ttm"):
            note(f"{file} is left out: ttrt does not run TTMetal binaries")
        return sorted(set(found))


def find_files(paths: Iterable[PathLike], *suffixes: str, note: Note = _ignore) -> list[Path]:
    """Each file named, and those with `suffixes` under each folder. `.ttnn` finds text too."""

    def chosen(folder: Folder) -> list[Path]:
        return [*folder.named(*suffixes), *(folder.dumps(note) if ".ttnn" in suffixes else ())]

    return list(dict.fromkeys(file for path in paths for file in _search(Path(path), chosen, note)))


def find_cases(
    paths: Sequence[PathLike], note: Note = _ignore, *, recording: bool = False
) -> list[str]:
    cases: list[Path] = []
    for path in paths:
        found = _search(Path(path), lambda folder: folder.cases(note, recording=recording), note)
        if not found:
            raise Error(f"{path}: there are no .ttnn files here, so nothing was tested")
        cases += found
    if not cases:
        raise Error("no paths were given, so nothing was tested")
    return list(dict.fromkeys(map(str, cases)))


def _search(top: Path, chosen: Callable[[Folder], list[Path]], note: Note) -> list[Path]:
    if not os.path.isdir(top):
        return [top]
    found, reasons = [], Counter[str]()
    for folder in _walk(top):
        # Whoever names the artifact folder itself wants the copies.
        found += [f for f in chosen(folder) if top in f.parents[:2] or not folder.is_artifact(f)]
        reasons += folder.passed_over
    if reasons:
        counts = "; ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        note(f"{top}: passed over {reasons.total():,} of its MLIR files: {counts}")
    return sorted(found)


def _walk(top: Path) -> Iterator[Folder]:
    """Every folder under `top`, once. Links are followed last, so that real names come first."""
    waiting, seen = deque([top]), set()
    while waiting:
        path = waiting.popleft()
        if (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            folder = Folder(path)
            yield folder
            waiting.extendleft(each for each in folder.folders if not each.is_symlink())
            waiting.extend(each for each in folder.folders if each.is_symlink())
