"""The arithmetic that a user names."""

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.arithmetic.overrides import parse_arithmetic


def arithmetic_named(text: str) -> Arithmetic:
    """A name, then any overrides, with spaces between. `str` of the result gives the text back."""
    name, overrides = parse_arithmetic(text)
    if name == TORCH.name:
        return TORCH
    from ttrt.card.tensix.model import ChipModel  # numba is slow to import.

    return ChipModel(name, overrides)
