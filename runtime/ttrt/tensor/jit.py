"""Compiled loops, and what it takes to write their vector instructions."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

LANES = 16
"""Of a vector. LLVM splits it into as many registers as the CPU needs."""

_F = TypeVar("_F", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[_F], _F]:
    """`numba.njit` without the GIL, cached on disk unless no folder is writable."""

    def compiled(function: _F) -> _F:
        dispatcher = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # numba's way to say that it found no such folder.
            dispatcher.enable_caching()
        result: _F = dispatcher
        return result

    return compiled


def callback(function: Callable[[Any], None]) -> Any:
    """A C function of one pointer, cached as a kernel is. Its `ctypes` can be handed to C."""
    compile = partial(numba.cfunc, numba.void(numba.types.voidptr))
    try:
        return compile(cache=True)(function)
    except RuntimeError:
        return compile()(function)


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
