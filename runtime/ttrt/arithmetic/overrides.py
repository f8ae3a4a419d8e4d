"""What a user sets in place of the compute configs of a program: SETTING=VALUE[@OPS]."""

import re
from dataclasses import dataclass

from ttrt.errors import Error, abridged
from ttrt.ir.locations import source_line
from ttrt.ir.program import Op
from ttrt.ir.specs import SPECS

NAMES = ("torch", "chip", "exact")
PHASES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}
_SETTINGS: dict[str, tuple[str, dict[str, str | bool]]] = {
    "fidelity": ("math_fidelity", {name: name for name in PHASES}),
    "accumulate": ("fp32_dest_acc_en", {"float32": True, "bfloat16": False}),
    "approximate": ("math_approx_mode", {"on": True, "off": False}),
}
_INDICES = re.compile(r"([0-9]{1,9})(?::([0-9]{1,9}))?")
_SOURCE_LINE = re.compile(r".+:[0-9]+")


@dataclass(frozen=True)
class Override:
    text: str
    field: str
    """Of a compute config."""
    value: str | bool
    selectors: tuple[str, ...]
    """Op names, indices, ranges of indices and source lines. With none, all ops are chosen."""

    def chooses(self, op: Op) -> bool:
        return not self.selectors or any(selects(selector, op) for selector in self.selectors)


def selects(selector: str, op: Op) -> bool:
    if indices := _INDICES.fullmatch(selector):
        return int(indices[1]) <= op.index <= int(indices[2] or indices[1])
    if selector in SPECS:
        return selector == op.name
    return f"/{source_line(op.location)}".endswith(f"/{selector}")


def parse_arithmetic(text: str) -> tuple[str, tuple[Override, ...]]:
    """The name, and the overrides after it. It needs no torch, so that flags are checked early."""
    name, *words = (text.split() if isinstance(text, str) else []) or [""]
    if name not in NAMES:
        raise Error(
            f"there is no arithmetic {abridged(repr(text))}; choose from {', '.join(NAMES)}"
        )
    overrides = tuple(map(parse_override, words))
    if overrides and name == "torch":
        raise Error(f"{abridged(words[0])!r} needs the arithmetic chip or exact, not torch")
    return name, overrides


def parse_override(text: str) -> Override:
    assignment, at, ops = text.partition("@")
    setting, _, value = assignment.partition("=")
    if setting not in _SETTINGS:
        settings = ", ".join(f"{name}={'|'.join(v)}" for name, (_, v) in _SETTINGS.items())
        raise Error(f"{abridged(text)!r} is no override; these are: {settings}")
    field, values = _SETTINGS[setting]
    spellings = {name.lower(): meaning for name, meaning in values.items()}
    if value.lower() not in spellings:
        raise Error(f"there is no {setting} {abridged(value)!r}; choose from {', '.join(values)}")
    selectors = tuple(ops.split(",")) if at else ()
    for selector in selectors:
        if not (
            selector in SPECS or _INDICES.fullmatch(selector) or _SOURCE_LINE.fullmatch(selector)
        ):
            raise Error(
                f"in {abridged(text)!r}, {abridged(selector)!r} is not an op's name, an index, "
                "a range such as 10:20 or a source line such as model.py:47"
            )
    return Override(text, field, spellings[value.lower()], selectors)
