"""The tree that MLIR text parses to. An op is the same here in its custom and generic forms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ttrt.errors import Error, abridged
from ttrt.formats.mlir.source import Document, ParsedDump
from ttrt.formats.mlir.values import (
    Attribute,
    Cursor,
    Dense,
    FunctionType,
    ShapedType,
    Symbol,
    Word,
)

__all__ = [
    "Argument",
    "Attribute",
    "Block",
    "Dense",
    "FunctionType",
    "Module",
    "Operation",
    "Region",
    "ShapedType",
    "Symbol",
    "Word",
]


class Argument(NamedTuple):
    name: str
    type: Any
    location: str


class Block(NamedTuple):
    label: str
    arguments: list[Argument]
    operations: list["Operation"]


class Region:
    """Its blocks are parsed on first use, so that reading a signature costs little."""

    def __init__(
        self, parse: Callable[[], list[Block]], arguments: list[Argument], *, is_defined: bool
    ) -> None:
        self._parse = parse
        self.is_defined = is_defined  # A declaration has no blocks.
        self.arguments = arguments  # Those of the first block.

    @cached_property
    def blocks(self) -> list[Block]:
        return self._parse()

    @property
    def operations(self) -> list["Operation"]:
        return [operation for block in self.blocks for operation in block.operations]


@dataclass(eq=False, repr=False, slots=True)
class Operation:
    name: str
    source: ParsedDump
    start: int
    end: int = 0
    results: list[str] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)  # Shared between ops: never change it.
    operand_types: list[Any] = field(default_factory=list)
    result_types: list[Any] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    custom: str | None = None
    """All between its name and its location, if it is in a custom form that the parser lacks."""
    custom_start: int = 0
    location_text: str | None = None

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def location(self) -> str:
        """Its `loc(...)` without aliases, or nothing."""
        if self.location_text is None:
            return ""
        return self.source.location(self.location_text, self.start)

    @property
    def line(self) -> int:
        return self.source.document.line(self.start)

    @property
    def place(self) -> str:
        return self.source.document.place(self.start)

    @property
    def text(self) -> str:
        return self.source.document.text[self.start : self.end]

    @property
    def children(self) -> list["Operation"]:
        return [operation for region in self.regions for operation in region.operations]

    def __repr__(self) -> str:
        return f"<{self.name} at {self.place}>"


@dataclass(eq=False, repr=False)
class Module:
    """A whole file. The compiler nests the device's functions and the host's in a module each."""

    operations: list[Operation]

    def device_operations(self) -> Iterator[Operation]:
        """The modules and what they hold, outermost first, but nothing inside the host's."""
        return _nested(self.operations, ("builtin.module", "ttcore.device_module"))

    @cached_property
    def host_symbols(self) -> dict[str, Operation]:
        """The functions and globals of the host's module, by name."""
        hosts = [op for op in self.device_operations() if op.name == "ttcore.cpu_module"]
        symbols: dict[str, Operation] = {}
        for op in _nested(hosts, ("builtin.module", "ttcore.cpu_module")):
            name = op.attributes.get("sym_name")
            if op.name == "builtin.module" or not isinstance(name, str):
                continue
            if symbols.setdefault(name, op).text != op.text:
                raise Error(
                    f"{op.place}: the host symbol {abridged(name, 60)} is defined twice; "
                    "save each module in a file of its own"
                )
        return symbols

    def value(self, text: str) -> Any:
        """The attribute or type that `text` spells."""
        return ParsedDump(Document(text)).value(text, 0)

    def cursor(self, operation: Operation) -> Cursor:
        """A cursor on the text of a custom form."""
        return operation.source.cursor(operation.custom or "", operation.custom_start)


def _nested(operations: list[Operation], containers: tuple[str, ...]) -> Iterator[Operation]:
    for operation in operations:
        yield operation
        if operation.name in containers:
            yield from _nested(operation.children, containers)
