"""The arithmetic that a user names."""

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.arithmetic.overrides import parse_override
from ttrt.errors import Error, abridged

NAMES = ("torch", "chip", "exact")


def arithmetic_named(text: str) -> Arithmetic:
    """A name, then any overrides, with spaces between. `str` of the result gives the text back."""
    name, *words = (text.split() if isinstance(text, str) else []) or [""]
    if name not in NAMES:
        raise Error(
            f"there is no arithmetic {abridged(repr(text))}; choose from {', '.join(NAMES)}"
        )
    overrides = tuple(map(parse_override, words))
    if name == TORCH.name:
        if overrides:
            raise Error(f"{abridged(words[0])!r} needs the arithmetic chip or exact, not torch")
        return TORCH
    from ttrt.arithmetic.chip.model import ChipModel  # numba is slow to import.

    return ChipModel(name, overrides)
