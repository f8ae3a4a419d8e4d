"""The text of an MLIR file, and the aliases and resources that it defines."""

import re
from bisect import bisect
from functools import cached_property
from operator import itemgetter
from typing import Any

from ttrt.errors import abridged
from ttrt.formats.mlir import bounds
from ttrt.formats.mlir.scanner import COMMENT, STRING, ParseError, bracket_fault
from ttrt.formats.mlir.values import Context, Cursor

ALIAS = r"[#!][A-Za-z_][\w$-]*+"
_ALIAS_USE = re.compile(rf"{STRING}|({COMMENT})|({ALIAS})(?![.<])|\"[^\n]*+")
_SPARE_CHARACTERS = 2**24


class Document:
    def __init__(self, text: str) -> None:
        self.text = text
        self.resources: dict[str, str] = {}
        self.aliases: dict[str, list[tuple[int, str]]] = {}
        """Each alias's definitions in order, with the numbers of their dumps."""
        self.context = Context(self.resources)
        # Aliases may refer to each other many times. Counting what the text expands to keeps the
        # work linear in its size, here and in all that reads the values.
        self._allowance = bounds.EXPANSION * len(text) + _SPARE_CHARACTERS

    def line(self, position: int) -> int:
        return bisect(self._line_starts, position)

    def place(self, position: int) -> str:
        line = self.line(position)
        return f"line {line}, column {position - self._line_starts[line - 1] + 1}"

    def error(self, message: str, position: int) -> ParseError:
        return ParseError(f"{self.place(position)}: {message}")

    def spend(self, characters: int, position: int) -> None:
        self._allowance -= characters
        if self._allowance < 0:
            limit = f"{bounds.EXPANSION} times the size of the text"
            raise self.error(f"aliases expand past the limit of {limit}", position)

    @cached_property
    def bracket_fault(self) -> str | None:
        return bracket_fault(self.text, self.place)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]


class ParsedDump:
    """One dump of a document. Dumps that were saved in one file reuse the names of aliases."""

    def __init__(self, document: Document, number: int = 1) -> None:
        self.document, self.number = document, number
        self._expanded: dict[str, str] = {}
        self._locations: dict[str, str] = {}
        self._values: dict[str, tuple[Any, int]] = {}

    def value(self, text: str, position: int) -> Any:
        """The attribute or type that `text` spells at `position`. Equal texts share one value."""
        if known := self._values.get(text):
            self.document.spend(known[1], position)
            return known[0]
        cursor = self.cursor(text, position)
        value = cursor.whole()
        self._values[text] = value, max(len(cursor.text) - len(text), 0)
        return value

    def cursor(self, text: str, position: int) -> Cursor:
        def place(offset: int) -> str:
            """Past an alias or a comment, offsets no longer match the file's."""
            changes = (use.start() for use in _ALIAS_USE.finditer(text) if use[1] or use[2])
            return self.document.place(position + min(offset, next(changes, offset)))

        return Cursor(self._expand(text, position), place, self.document.context)

    def location(self, text: str, position: int) -> str:
        """`loc(text)` without its aliases."""
        if known := self._locations.get(text):
            self.document.spend(len(known) - len(text), position)
            return known
        return self._locations.setdefault(text, f"loc({self._expand(text, position)})")

    def _expand(self, text: str, position: int) -> str:
        """A call stack is a chain of aliases, too long to follow by recursion."""
        pending, begun = _aliases_in(text), set()
        while pending:
            name = pending.pop()
            if name in self._expanded:
                continue
            definition = self._definition(name, position)
            missing = [used for used in _aliases_in(definition) if used not in self._expanded]
            if not missing:
                self._expanded[name] = self._substitute(definition, position)
            elif name in begun:
                raise self.document.error(f"{abridged(name, 60)} refers to itself", position)
            else:
                begun.add(name)
                pending += [name, *missing]
        return self._substitute(text, position)

    def _definition(self, name: str, position: int) -> str:
        """That of this dump, or else of the latest before it."""
        definitions = self.document.aliases.get(name, [])
        count = bisect(definitions, self.number, key=itemgetter(0))
        if not count:
            hint = "; the text may be cut off" if name.startswith("#loc") else ""
            raise self.document.error(f"{abridged(name, 60)} is not defined{hint}", position)
        _, text = definitions[count - 1]
        # Inside another location, a location has no `loc(...)` of its own.
        return text[4:-1] if text.startswith("loc(") else text

    def _substitute(self, text: str, position: int) -> str:
        def replacement(use: re.Match[str]) -> str:
            if not use[2]:
                return "" if use[1] else use[0]
            self.document.spend(len(self._expanded[use[2]]), position)
            return self._expanded[use[2]]

        return _ALIAS_USE.sub(replacement, text)


def _aliases_in(text: str) -> list[str]:
    return [name for _, name in _ALIAS_USE.findall(text) if name]
