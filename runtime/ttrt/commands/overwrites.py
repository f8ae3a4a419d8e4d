"""Keeps a command from replacing a file that it reads, under whatever name it reaches that file."""

import os
import stat
from collections.abc import Iterable, Mapping

from ttrt.errors import Error
from ttrt.files import PathLike

_TENSOR_FILES = (".npy", ".pt", ".pth")  # What is read from a folder of tensors.


class UsageError(Error):
    """Options that cannot go together. The command line exits with status 2."""


class FilesRead:
    """A set of files, known by device and inode, so that links do not hide one."""

    def __init__(self, paths: Iterable[PathLike] = ()) -> None:
        self._names: dict[tuple[int, int], str] = {}
        self.add(paths)

    def add(self, paths: Iterable[PathLike]) -> None:
        for path in paths:
            if identity := _identity(path):
                self._names[identity] = os.fspath(path)

    def require_spared(self, path: PathLike, by: str) -> None:
        """`by` says what would happen to `path`, such as "--report would replace"."""
        if (identity := _identity(path)) in self._names:
            name = self._names[identity]
            raise UsageError(f"{by} {name}, which this command reads; choose another place")


def tensor_files(path: PathLike) -> list[PathLike]:
    """The files that a flag such as `--inputs` reads, given a file or a folder."""
    _, _, names = next(os.walk(path), ("", [], []))
    inside = [os.path.join(path, name) for name in names if name.lower().endswith(_TENSOR_FILES)]
    return [path, *inside]


def require_no_overwrite(
    written: Mapping[str, PathLike | None], read: Iterable[PathLike] | FilesRead
) -> None:
    """Refuse flags that would replace a file in `read`, or each other's. `written` is by flag."""
    sources = read if isinstance(read, FilesRead) else FilesRead(read)
    flags: dict[str, str] = {}
    for flag, path in written.items():
        if not path or path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            continue  # Nothing is lost by writing to a pipe or a device.
        sources.require_spared(path, f"{flag} would replace")
        other = flags.setdefault(os.path.normcase(os.path.realpath(path)), flag)
        if other != flag:
            raise UsageError(f"{other} and {flag} would both write {path}; give each its own file")


def _identity(path: PathLike) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:  # Whoever reads or writes it reports that.
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
