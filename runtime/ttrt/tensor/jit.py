"""Compiled loops."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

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
