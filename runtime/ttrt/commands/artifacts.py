"""The artifact folder. A manifest lists what ttrt wrote there, and only that is ever deleted."""

import hashlib
import json
import logging
import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from ttrt.commands.overwrites import FilesRead
from ttrt.errors import Error, located
from ttrt.files import PathLike, write_file

_log = logging.getLogger("ttrt")

_MANIFEST = ".ttrt-manifest"
_UNSAFE = ':"/\\|?*'
_NAME_BYTES = 200


def file_name(text: str) -> str:
    """Text from a binary as one component of a path."""
    name = "".join(c if c.isprintable() and c not in _UNSAFE else "_" for c in text)
    encoded = name.encode()
    if len(encoded) > _NAME_BYTES:
        digest = hashlib.sha256(encoded).hexdigest()[:16]
        name = f"{encoded[: _NAME_BYTES - 17].decode(errors='ignore')}_{digest}"
    return name if name.strip(".") else f"_{name}"


class ArtifactFolder:
    def __init__(self, folder: PathLike, spared: FilesRead) -> None:
        with located("the working folder"):
            self.folder = Path(folder).absolute()
        self._spared = spared
        self._owners: dict[str, Path] = {}  # By folder name, which some systems take in any case.

    def folder_of(self, binary: PathLike) -> Path:
        """A binary's own folder: `NAME.ttnn`, or `NAME~2.ttnn` for the second of that name."""
        path = Path(binary)
        names = (path.name if n == 1 else f"{path.stem}~{n}{path.suffix}" for n in count(1))
        return Path(next(n for n in names if self._owners.setdefault(n.casefold(), path) == path))

    def save_copy(self, binary: PathLike, data: bytes) -> None:
        """Keep a binary in its folder, unless it was read from there."""
        folder = self.folder_of(binary)
        if folder.name != Path(binary).name:
            _log.warning("note: %s has its artifacts in %s, as its name is taken", binary, folder)
        if os.path.realpath(self.folder / folder / folder) != os.path.realpath(binary):
            self.write(folder / folder, data)

    def write(self, relative: PathLike, content: bytes | str) -> Path:
        self._spared.require_spared(self.folder / relative, "--save-artifacts would replace")
        write_file(self._inside(relative), content)
        self._note(relative)  # Only now, since what a failed write leaves in place is not ours.
        return self.folder / relative

    def make_folder(self, relative: PathLike) -> None:
        with located(f"cannot write {self.folder / relative}"):
            self._inside(relative).mkdir(parents=True, exist_ok=True)
        self._note(relative)

    def clean(self) -> None:
        manifest, root = self.folder / _MANIFEST, self.folder.resolve()
        if not manifest.is_file():
            return
        listed = []
        with located(f"cannot clean {self.folder}"):
            for line in manifest.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A line that was cut short.
                    path = root / json.loads(line)
                    listed.append(path.parent.resolve() / path.name)
            ours = [path for path in listed if path.name != ".." and root in path.parents]
            for path in ours:
                self._spared.require_spared(path, "--clean-artifacts would delete")
            for path in (*ours, root / _MANIFEST):
                _remove(path, root)

    def _inside(self, relative: PathLike) -> Path:
        """ttrt chooses these names, so a link under one must not lead it to another file."""
        path = self.folder / relative
        if os.path.realpath(path) != os.path.join(os.path.realpath(self.folder), relative):
            raise Error(f"cannot write {path}: a link is in the way; remove it")
        return path

    def _note(self, relative: PathLike) -> None:
        manifest = self._inside(_MANIFEST)
        with located(f"cannot write {manifest}"), manifest.open("a") as file:
            print(json.dumps(Path(relative).as_posix()), file=file)


def _remove(path: Path, root: Path) -> None:
    """Remove a file under `root`, and the folders that this leaves empty."""
    if path.is_file():
        path.unlink()
    for folder in (path, *path.parents):
        if root in folder.parents:
            with suppress(OSError):
                folder.rmdir()
