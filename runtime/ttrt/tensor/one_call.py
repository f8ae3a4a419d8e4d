"""Let a function of ours pass for one of torch's, so that a recording can repeat it whole."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch.overrides import wrap_torch_function

_F = TypeVar("_F", bound=Callable[..., Any])

ORIGINALS: dict[Callable[..., Any], Callable[..., Any]] = {}


def one_call(function: _F) -> _F:
    """For a function of plain tensors that has no effect but its result."""
    wrapped = wrap_torch_function(lambda *arguments: arguments[:1])(function)
    ORIGINALS[wrapped] = function
    return cast(_F, wrapped)
