"""Check arguments where upstream's bindings would."""

from typing import TypeVar

from ttrt.errors import Error

_T = TypeVar("_T")


def expect(value: object, kind: type[_T], what: str) -> _T:
    if not isinstance(value, kind):
        raise Error(f"{what} must be a {_public_name(kind)}, not {_public_name(type(value))}")
    return value


def _public_name(kind: type) -> str:
    """The name by which a script knows the class."""
    match kind.__module__.split("."):
        case ["ttrt", "compat", package, *_]:
            return f"ttrt.{package}.{kind.__name__.removesuffix('Handle')}"
    return f"{kind.__module__}.{kind.__name__}".removeprefix("builtins.")
