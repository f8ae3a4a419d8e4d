"""Parse a file of MLIR: its aliases, resources and modules."""

import itertools
import re

from ttrt import limits
from ttrt.errors import Error
from ttrt.formats.mlir import bounds
from ttrt.formats.mlir.operations import OperationParser, explained
from ttrt.formats.mlir.scanner import COMMENT, STRING, Scanner, token
from ttrt.formats.mlir.source import ALIAS, Document, ParsedDump
from ttrt.formats.mlir.syntax import Module, Operation
from ttrt.formats.mlir.values import NAME, unquoted

_GENERIC_OP = re.compile(r'"tt(?:nn|ir)\.\w++"\([%)]')
_DEFINITION = token(rf"({ALIAS})\s*+=")
_LAST_WORD = token(r"[#!a-z]\w*+\s*+\Z")
_BEFORE_COMMENT = re.compile(rf"({STRING})|{COMMENT}")
# A resource's data follows four bytes that give its alignment.
_RESOURCE = re.compile(rf'({NAME})(?:\s*+:\s*+"0x[0-9A-Fa-f]{{8}}([0-9A-Fa-f]*+)")?')


def parse_module(text: str) -> Module:
    """Parse a file. The body of each function waits until it is used."""
    if len(text) > bounds.CHARACTERS:
        raise Error(f"its text is past the limit of {bounds.CHARACTERS:,} characters")
    if next(itertools.islice(_GENERIC_OP.finditer(text), limits.OPS, None), None):
        raise Error(f"it is past the limit of {limits.OPS:,} ops")
    document = Document(text)
    with explained(document):
        # Aliases may follow their uses, so all are gathered before any op is parsed.
        starts = _Outline(document).operations()
        return Module([OperationParser(source, start).operation() for source, start in starts])


def parse_operation(text: str, source: ParsedDump) -> Operation:
    """Parse one op that has no aliases. Ops with one `source` share their types and attributes."""
    parser = OperationParser(source, text=text or " ")
    operation = parser.operation()
    if parser.peek():
        raise parser.expected("nothing more")
    return operation


class _Outline(Scanner):
    """Finds the outermost ops, and gives each dump in the file its own aliases.

    A dump is some aliases, then a module, then more aliases that are all locations.
    """

    def __init__(self, document: Document) -> None:
        super().__init__(document.text, document.place)
        self._source = ParsedDump(document)
        self._has_module = False

    def operations(self) -> list[tuple[ParsedDump, int]]:
        starts = []
        while self.peek():
            if definition := self.match(_DEFINITION):
                self._alias(definition[1])
            elif self.text.startswith("{-#", self.position):
                self._resources()
            elif self.match(_LAST_WORD):
                raise self.expected("more")
            else:
                start = self.position
                self._operation()
                starts.append((self._source, start))
        return starts

    def _operation(self) -> None:
        parser = OperationParser(self._source, self.position)
        is_module = parser.pass_operation() == "builtin.module"
        if is_module and self._has_module:
            self._next_dump()
        self._has_module |= is_module
        self.position = parser.position

    def _alias(self, name: str) -> None:
        if not self.peek():
            raise self.expected("the alias's value")
        start = self.position
        self.pass_line()
        text = self.text[start : self.position]
        if "//" in text:
            text = _BEFORE_COMMENT.sub(r"\1", text)
        definitions = self._source.document.aliases.setdefault(name, [])
        is_repeated = definitions and definitions[-1][0] == self._source.number
        if is_repeated or (self._has_module and text[:4] != "loc("):
            self._next_dump()
        definitions.append((self._source.number, text.strip()))

    def _next_dump(self) -> None:
        if self._source.number >= bounds.MODULES:
            raise self.error(f"the file is past the limit of {bounds.MODULES:,} modules")
        self._source = ParsedDump(self._source.document, self._source.number + 1)
        self._has_module = False

    def _resources(self) -> None:
        resources = self._source.document.resources
        for name, digits in _RESOURCE.findall(self.group()):
            if digits and resources.setdefault(unquoted(name), f'"0x{digits}"')[3:-1] != digits:
                raise self.error(f"the resource {name:.60} is defined twice")
