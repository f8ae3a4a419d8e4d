"""A position in MLIR text, and ways to move it on. Time is linear in the distance moved."""

import re
from collections.abc import Callable, Iterator

from ttrt.errors import Error, abridged
from ttrt.formats.mlir import bounds

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
COMMENT = r"//[^\n]*+"
SPACE = rf"(?:\s++|{COMMENT})*+"

_OPENERS, _CLOSERS = "<([{", ">)]}"
_NOT_BRACKETS = rf"{STRING}|{COMMENT}|->|[<>]=|[-/]"


def balanced(depth: int, stop: str = "") -> str:
    """Matches text whose brackets nest at most `depth` deep, up to a bare character of `stop`."""
    group = rf"|[<(\[{{]{balanced(depth - 1)}[>)\]}}]" if depth else ""
    return rf'(?:[^-/"<>()\[\]{{}}{stop}]++|{_NOT_BRACKETS}{group})*+'


# A pattern passes shallow groups far faster than a loop over their brackets does.
_SHALLOW = re.compile(balanced(3))
_SHALLOW_LINE = re.compile(balanced(2, r"\n"))
_BRACKET = re.compile(rf'{STRING}|{COMMENT}|->|[<>]=|(["<>()\[\]{{}}])')
_SPACE = re.compile(SPACE)
_CUT_OFF = "the text is cut off"


class ParseError(Error):
    """The text is not well-formed MLIR."""


def token(pattern: str) -> re.Pattern[str]:
    """A pattern for `Scanner.match`, which first passes any space and comments."""
    return re.compile(f"{SPACE}(?:{pattern})")


def bracket_fault(text: str, place: Callable[[int], str]) -> str | None:
    """The first bracket or quote without a partner, which explains any error that follows it."""
    opened: list[int] = []
    for found in _BRACKET.finditer(text):
        mark, at = found[1], found.start()
        if not mark:
            continue
        if mark in _OPENERS:
            opened.append(at)
        elif mark == '"':
            fault = "a string never ends" if text[at:].strip().count("\n") else _CUT_OFF
            return f"{place(at)}: {fault}"
        elif not opened:
            return f"{place(at)}: this {mark!r} closes nothing"
        elif text[start := opened.pop()] != _OPENERS[_CLOSERS.index(mark)]:
            return (
                f"{place(at)}: this {mark!r} does not close the {text[start]!r} of {place(start)}"
            )
    if not opened:
        return None
    return f"{place(len(text))}: {_CUT_OFF}, inside the {text[opened[-1]]!r} of {place(opened[-1])}"


class Scanner:
    """`place` describes a position of `text` for an error."""

    def __init__(self, text: str, place: Callable[[int], str], position: int = 0) -> None:
        self.text, self.place, self.position = text, place, position

    def error(self, message: str) -> ParseError:
        return ParseError(f"{self.place(self.position)}: {message}")

    def expected(self, what: str) -> ParseError:
        if not self.peek():
            return self.error(f"expected {what}, but {_CUT_OFF}")
        found = self.text[self.position : self.position + 30].partition("\n")[0]
        return self.error(f"expected {what}, not {abridged(found)!r}")

    def require_depth(self, depth: int) -> None:
        if depth > bounds.DEPTH:
            raise self.error(f"it nests past the limit of {bounds.DEPTH}")

    def peek(self) -> str:
        """The next character after any space, or "" at the end."""
        self._pass(_SPACE)
        return self.text[self.position : self.position + 1]

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
        return found

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.match(pattern):
            return found
        raise self.expected(what)

    def take(self, mark: str) -> bool:
        """Pass `mark` if it comes next."""
        self._pass(_SPACE)
        if is_next := self.text.startswith(mark, self.position):
            self.position += len(mark)
        return is_next

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            raise self.expected(repr(mark))

    def each(self, closer: str) -> Iterator[None]:
        """Stop at each item of a list with commas, and at last pass `closer`."""
        if self.take(closer):
            return
        yield
        while self.take(","):
            yield
        if not self.take(closer):
            raise self.expected(f"',' or {closer!r}")

    def group(self) -> str:
        """Pass the bracket here and all up to its partner, and return what lies between."""
        start, depth = self.position, 0
        while True:
            mark = self.text[self.position : self.position + 1]
            if mark in ("", '"'):
                raise self.expected("a closing bracket")
            depth += 1 if mark in _OPENERS else -1
            self.position += 1
            if depth <= 0:
                return self.text[start + 1 : self.position - 1]
            self._pass(_SHALLOW)

    def pass_line(self) -> None:
        """Move to the end of the line or the enclosing group. A group may span lines."""
        self._pass(_SHALLOW_LINE)
        while self.text.startswith(tuple(_OPENERS), self.position):
            self.group()
            self._pass(_SHALLOW_LINE)

    def _pass(self, pattern: re.Pattern[str]) -> None:
        if found := pattern.match(self.text, self.position):
            self.position = found.end()
