"""Where commands say things. All text passes through here, and control characters stop here."""

import logging
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from ttrt.errors import printable
from ttrt.files import PathLike, write_file

Tone = Literal["plain", "good", "bad", "warning", "quiet"]

WIDTH = 100


class Console:
    """Plain lines. It keeps them too, for `--log-file`. A subclass replaces the `show` methods."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.transcript: list[str] = []

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.transcript.append(printable(text))
        self.show(self.transcript[-1], tone)

    def detail(self, text: str) -> None:
        """Say something that only `--verbose` asks for."""
        if self.verbose:
            self.say(text, "quiet")

    def warn(self, text: str) -> None:
        """Say something on standard error."""
        self.transcript.append(printable(text))
        self.show_warning(self.transcript[-1])

    def note(self, text: str) -> None:
        self.warn(f"note: {text}")

    def paragraph(self, text: str, tone: Tone = "plain", indent: str = "  ") -> None:
        """Say something long in lines of `WIDTH`."""
        for line in _wrapped(text, indent):
            self.say(line, tone)

    def phrases(self, first: str, *others: str, tone: Tone = "plain") -> None:
        """Say phrases in lines of `WIDTH`. Each stays whole, so that a search finds it."""
        lines = [printable(first)]
        for phrase in map(printable, others):
            if len(f"{lines[-1]} {phrase}") <= WIDTH:
                lines[-1] += f" {phrase}"
            else:
                lines += _wrapped(phrase, "    " if first.startswith(" ") else "  ")
        for line in lines:
            self.say(line, tone)

    def fault(self, text: str) -> None:
        """Say on standard error, within a summary, why a run fails."""
        for line in _wrapped(f"error: {text}", "  "):
            self.warn(line)

    def save(self, path: PathLike) -> None:
        write_file(path, "\n".join([*self.transcript, ""]))

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        cells = [list(headers), *([printable(str(cell)) for cell in row] for row in rows)]
        widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        self.transcript += lines
        self.show_table(cells, lines)

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[], None]]:
        """Yields a function to call after each of `total` steps."""
        yield lambda: None

    @contextmanager
    def relaying_logs(self) -> Iterator[None]:
        """Say here what the library logs, so that it reaches `--log-file` and only one rank."""
        logger, relay = logging.getLogger("ttrt"), _LogRelay(self)
        logger.addHandler(relay)
        try:
            yield
        finally:
            logger.removeHandler(relay)

    def show(self, text: str, tone: Tone) -> None:
        print(text)

    def show_warning(self, text: str) -> None:
        sys.stdout.flush()
        print(text, file=sys.stderr)

    def show_table(self, cells: list[list[str]], lines: list[str]) -> None:
        for line in lines:
            self.show(line, "plain")


class SilentConsole(Console):
    """For the ranks that do not print."""

    def show(self, text: str, tone: Tone) -> None:
        pass

    def show_warning(self, text: str) -> None:
        pass


class _LogRelay(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__(logging.WARNING)
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.warn(record.getMessage())


def _wrapped(text: str, indent: str) -> list[str]:
    """A path, a flag or a command in backticks is never broken."""
    glued = re.sub(r"`[^`]{1,40}`", lambda quote: quote[0].replace(" ", "\0"), printable(text))
    lines = textwrap.wrap(
        glued,
        WIDTH,
        initial_indent=indent,
        subsequent_indent=indent + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]
