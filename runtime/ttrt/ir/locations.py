"""Find the user's own line in an MLIR location."""

import re
from pathlib import PurePosixPath

# A file and line, as MLIR prints them, as the builder does, and as torch-xla puts them in a name.
_FRAME = re.compile(r'([^"|()\n]{1,1000}?\.\w{1,8})"?:(\d{1,9})(?![\d.])')
_STRING_START = re.compile(r'(?<=["|])(?=[^"|:),(])')
_SCOPED_NAME = re.compile(r'\("([^"|]{1,1000})/[^"|/]{0,200}"(?!:)')
_LIBRARY_FOLDERS = ("/site-packages/", "/dist-packages/")


def source_line(location: str) -> str | None:
    """`model.py:47`: the innermost frame outside installed packages, or else the innermost."""
    starts = (start.end() for start in _STRING_START.finditer(location))
    frames = [
        (frame[1].replace("\\", "/"), frame[2])
        for start in starts
        if (frame := _FRAME.match(location, start))
    ]
    own = (frame for frame in frames if not any(name in frame[0] for name in _LIBRARY_FOLDERS))
    file, line = next(own, frames[0] if frames else ("", ""))
    return f"{PurePosixPath(file).name}:{line}" if file else None


def module_path(location: str) -> str | None:
    """`layers.0.mlp`: the PyTorch module or the JAX scopes that come before an op's own name."""
    name = _SCOPED_NAME.search(location)
    scopes = name[1].split("/") if name else []
    return "/".join(scope for scope in scopes if scope and "(" not in scope) or None
