"""Find the binaries and the saved cases under a folder. No torch."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ttrt.cases.layout import EXPECTED, INPUTS, XFAIL
from ttrt.errors import Error, located
from ttrt.files import PathLike
from ttrt.formats.loader import is_ttnn_text

Note = Callable[[str], None]
"""Is told of each file that looks like a program and is left out."""

_DUMP_NAME = re.compile(r"(.*?)(?:[._-]ttnn)?\.mlir", re.IGNORECASE | re.DOTALL)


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
        self._case_names = {
            file.name[: -len(ending)]
            for file in self.files
            for ending in (INPUTS, EXPECTED, XFAIL)
            if file.name.lower().endswith(ending)
        }

    def named(self, suffix: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() == suffix]

    def is_artifact(self, file: Path) -> bool:
        """Whether it is the copy that `--save-artifacts` keeps, as `NAME/NAME`."""
        return file.name == self.path.name and file.stem not in self._case_names

    def dumps(self, note: Note) -> list[Path]:
        """The TTNN text here, apart from any that is named after a binary beside it."""
        binaries = {binary.stem: binary for binary in self.named(".ttnn")}
        found = []
        for file in filter(_may_be_ttnn, self.named(".mlir")):
            name = _DUMP_NAME.sub(r"\1", file.name)
            binary = binaries.get(file.stem if file.stem in self._case_names else name)
            if binary:
                note(f"{file} is left out, as the text of {binary.name}; name it to use it")
            else:
                found.append(file)
        return found

    def cases(self, note: Note, *, recording: bool = False) -> list[Path]:
        """The binary of each case, even of one that has lost it, and any link that is broken."""
        found = self.named(".ttnn")
        # Compilers leave dumps beside their binaries, and that must not fail a suite of those.
        takes_all = recording or not found
        for dump in self.dumps(note):
            if takes_all or dump.stem in self._case_names:
                found.append(dump)
            else:
                note(f"{dump} is left out, since it is not recorded; --update makes it a case")
        # Text that should be a case's program, and is not TTNN, gets an error that says what it is.
        texts = {file.stem: file for file in self.named(".mlir")}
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
        files = [file for suffix in suffixes for file in folder.named(suffix)]
        return files + folder.dumps(note) if ".ttnn" in suffixes else files

    return list(dict.fromkeys(file for path in paths for file in _search(Path(path), chosen)))


def find_cases(
    paths: Sequence[PathLike], note: Note = _ignore, *, recording: bool = False
) -> list[str]:
    cases: list[Path] = []
    for path in paths:
        found = _search(Path(path), lambda folder: folder.cases(note, recording=recording))
        if not found:
            raise Error(f"{path}: there are no .ttnn files here, so nothing was tested")
        cases += found
    if not cases:
        raise Error("no paths were given, so nothing was tested")
    return list(dict.fromkeys(map(str, cases)))


def _may_be_ttnn(path: Path) -> bool:
    """Text that cannot be read may be of any stage. It is taken, and so its error is reported."""
    try:
        return is_ttnn_text(path)
    except Error:
        return True


def _search(top: Path, chosen: Callable[[Folder], list[Path]]) -> list[Path]:
    if not os.path.isdir(top):
        return [top]
    return sorted(
        file
        for folder in _walk(top)
        for file in chosen(folder)
        # Whoever names the artifact folder itself wants the copies.
        if top in file.parents[:2] or not folder.is_artifact(file)
    )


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
