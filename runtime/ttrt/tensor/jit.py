"""Compiled loops, and what it takes to write their vector instructions."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import xxhash
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

LANES = 16
"""Of a vector. LLVM splits it into as many registers as the CPU needs."""

_F = TypeVar("_F", bound=Callable[..., Any])
_LIBRARY = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (ttrt[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(**options: Any) -> Callable[[_F], _F]:
    """`numba.njit` without the GIL, cached on disk unless no folder is writable."""

    def compiled(function: _F) -> _F:
        dispatcher = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # numba's way to say that it found no such folder.
            dispatcher.enable_caching()
            # It would watch only the function's own file, though it compiles in what that imports.
            dispatcher._cache._cache_file._source_stamp = _stamp(Path(inspect.getfile(function)))
        result: _F = dispatcher
        return result

    return compiled


@cache
def _stamp(file: Path) -> bytes:
    """Changes with the file, and with each of ttrt's that it imports, however indirectly."""
    files = [file]
    for each in files:
        files += [found for found in _imported(each) if found not in files]
    return xxhash.xxh3_128_digest(b"".join(each.read_bytes() for each in files))


@cache
def _imported(file: Path) -> list[Path]:
    found: list[Path] = []
    for module, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        path = _LIBRARY.joinpath(*module.split("."))
        found += [path, *(path / name for name in re.findall(r"\w+", names))]
    return list(filter(Path.is_file, dict.fromkeys(each.with_suffix(".py") for each in found)))


def cpu_features() -> str:
    """Those that kernels are compiled for, as in "+avx2,-avx512f". NUMBA_CPU_FEATURES sets them."""
    return str(cpu_target.target_context.codegen().magic_tuple()[2])


def instruction(definition: Callable[..., Any]) -> Callable[..., Any]:
    """`definition` takes numba's context and the types, and gives a signature and a lowering."""
    defined: Callable[..., Any] = intrinsic(definition)
    return defined


def call(build: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call one of LLVM's intrinsic functions."""
    type = ir.FunctionType(result, [argument.type for argument in arguments])
    return build.call(cgutils.get_or_insert_function(build.module, type, name), arguments)


def pointer(build: Any, address: Any, pointee: Any) -> Any:
    return build.inttoptr(address, pointee.as_pointer())


def spread(build: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    word, vector = ir.IntType(32), ir.VectorType(value.type, LANES)(ir.Undefined)
    first = build.insert_element(vector, value, word(0))
    return build.shuffle_vector(first, vector, ir.VectorType(word, LANES)(0))
