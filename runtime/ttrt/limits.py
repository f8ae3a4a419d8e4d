"""Bounds on untrusted input, each far above real use. docs/reference/limits.md lists them."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ttrt.errors import Error

FILE_BYTES = 2**31 - 1  # The most that a flatbuffer can address.
VALUES_PER_BYTE = 4  # What a file may expand to, with shared tables counted at each use.
TABLE_DEPTH = 32
LIST_ITEMS = 1_000_000
OPS = 1_000_000  # In a file, and in one run with every call and trace followed.
CALL_DEPTH = 64
RANK = 24  # Compilers pass through high ranks to tile or repeat a tensor.
TENSOR_ELEMENTS = 2**40
MESH_DEVICES = 1024

# torch's kernels crash on absurd geometry, and padding is allocated.
WINDOW_OVERREACH = 4096  # How far a stride, dilation or padding may exceed the input's size.
PADDING_ELEMENTS = 2**24  # A padded input may have this many elements,
PADDING_GROWTH = 16  # plus this many times those of the op's input and result.

HOST_INSTRUCTIONS = 1_000_000  # That the LLVM functions of one module translate to, with checks.
HOST_VALUE_SCALARS = 8192  # In one struct or array, and in all that one call or jump passes.
HOST_CALL_DEPTH = 16


def host_bytes() -> int:
    """The memory that a program's live tensors may take: all there is, or `TTRT_HOST_MEMORY_MB`."""
    megabytes = _setting("TTRT_HOST_MEMORY_MB", "megabytes")
    return _machine_bytes() if megabytes is None else megabytes << 20


@cache
def _machine_bytes() -> int:
    """The least of the physical memory, the container's limit, and `ulimit -v` and `-d`."""
    import psutil  # Reading a binary has no need of it.

    bounds = [int(psutil.virtual_memory().total)]
    if sys.platform == "linux":
        kinds = psutil.RLIMIT_AS, psutil.RLIMIT_DATA
        bounds += [*_container_limits(), *(psutil.Process().rlimit(kind)[0] for kind in kinds)]
    return min(bound for bound in bounds if bound > 0)


def _container_limits(root: Path = Path("/")) -> Iterator[int]:
    """Those of this process's control group and the groups above it, in version 1 or 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
                for folder in (own := Path(group.lstrip("/")), *own.parents):
                    with suppress(OSError, ValueError):  # A group with no limit says "max".
                        yield int((root / "sys/fs/cgroup" / controller / folder / name).read_text())


def host_function_bytes(elements: int) -> int:
    """What one call may hold at once, if its operands and results have so many elements."""
    return min(2**30 + 256 * elements, host_bytes())


def host_function_steps(elements: int) -> int:
    """The instructions that it may run: room for many passes, and for a matrix product."""
    steps = _setting("TTRT_HOST_FUNCTION_STEPS", "steps")
    if steps is None:
        steps = 2**32 + 4096 * elements + int(16 * elements**1.5)
    return min(steps, 2**62)


def _setting(name: str, unit: str) -> int | None:
    text = os.environ.get(name)
    if text is not None and not text.isdecimal():
        raise Error(f"{name} must be a whole number of {unit}, not {text!r}")
    return None if text is None else int(text)
