"""The arithmetic that a file of expected outputs was computed in, which is part of its metadata."""

from collections.abc import Mapping

from ttrt.arithmetic.base import TORCH, Arithmetic
from ttrt.card.choice import arithmetic_named
from ttrt.errors import located
from ttrt.files import PathLike
from ttrt.formats.tensors.files import open_tensors

_KEY = "arithmetic"


def recorded_arithmetic(expected: PathLike) -> str:
    _, metadata = open_tensors(expected, "output")
    with located(expected):
        return str(arithmetic_named(metadata.get(_KEY, TORCH.name)))


def with_arithmetic(metadata: Mapping[str, str], arithmetic: Arithmetic) -> dict[str, str]:
    """The default has no entry, so that its files stay as they have always been."""
    others = {key: value for key, value in metadata.items() if key != _KEY}
    return others if arithmetic.name == TORCH.name else others | {_KEY: str(arithmetic)}
