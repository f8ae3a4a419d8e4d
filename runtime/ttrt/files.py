"""Files that are written whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ttrt.errors import located

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once the block has succeeded."""
    with located(f"cannot write {path}"):
        if os.path.exists(path) and not os.path.isfile(path):
            yield Path(path)  # A device or a pipe must stay what it is.
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = target.with_name(f".ttrt-{secrets.token_hex(6)}.partial")
        try:
            yield scratch
            with scratch.open("r+b") as written:  # Windows syncs only a handle that can write.
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


def write_file(path: PathLike, content: bytes | str) -> None:
    with replacing(path) as scratch:
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        scratch.write_bytes(data)
