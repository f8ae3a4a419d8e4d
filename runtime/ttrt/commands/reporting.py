"""`--report`: a page is written however the work ends, so that none is left from an earlier run."""

from collections.abc import Sequence
from contextlib import suppress
from types import TracebackType
from typing import Self

from ttrt.compare.effects import Ranking
from ttrt.errors import Error
from ttrt.executor.memory_profile import MemoryProfile
from ttrt.ir.program import Binary, Program
from ttrt.report.data import Report
from ttrt.report.judgement import Judgement
from ttrt.report.page import write_page


class Reporter:
    """With no path, it writes nothing. As a context manager, it gives an error a page."""

    def __init__(self, path: str | None, title: str, command: Sequence[str]) -> None:
        self._path, self._title, self._command = path, title, command

    def write(
        self,
        judgement: Judgement,
        ran: tuple[Binary, Program] | None = None,
        memory: MemoryProfile | None = None,
        ranking: Ranking | None = None,
    ) -> None:
        if self._path:
            report = Report(self._title, judgement, self._command, ran, memory, ranking)
            write_page(self._path, report)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        if isinstance(error, Error):
            with suppress(Error):  # The first error is the one to tell of.
                self.write(Judgement(faults=[str(error)]))
