"""A module of the LLVM dialect, with all that does not affect its results left out."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ttrt.executor.host.llvm.types import VOID, Type


class Jump(NamedTuple):
    label: str
    arguments: list[str]


@dataclass
class Instruction:
    name: str  # Without `llvm.`.
    line: int
    result: str | None = None
    type: Type = VOID  # Of the result.
    operands: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    jumps: list[Jump] = field(default_factory=list)


class BasicBlock(NamedTuple):
    label: str
    parameters: list[tuple[str, Type]]
    instructions: list[Instruction]


class Function(NamedTuple):
    name: str
    result: Type
    blocks: list[BasicBlock]

    @property
    def parameters(self) -> list[Type]:
        return [type for _, type in self.blocks[0].parameters]


class Global(NamedTuple):
    """A constant of `size` bytes: `pattern`, repeated."""

    size: int
    pattern: bytes
