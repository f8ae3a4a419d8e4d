"""`--report`: a page is written however the work ends, so that none is left from an earlier run."""

from collections.abc import Sequence
from contextlib import suppress
from types import TracebackType
from typing import Self

from ttrt.errors import Error
from ttrt.pipeline.outcome import Outcome
from ttrt.report.page import write_page


class Reporter:
    """With no path, it writes nothing. As a context manager, it gives an error a page."""

    def __init__(self, path: str | None, title: str, command: Sequence[str]) -> None:
        self._path, self._title, self._command = path, title, command

    def write(self, outcome: Outcome) -> None:
        if self._path:
            write_page(self._path, self._title, outcome, self._command)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, Error):
            with suppress(Error):  # The first error is the one to tell of.
                self.write(Outcome(error=str(error)))
