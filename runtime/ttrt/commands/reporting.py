"""`--report`: a page is written however the work ends, so that none is left from an earlier run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ttrt.commands.options import JudgingOptions
from ttrt.errors import Error
from ttrt.executor.memory_profile import MemoryProfile
from ttrt.ir.program import Program
from ttrt.report.data import Report
from ttrt.report.judgement import Judgement
from ttrt.report.page import write_page

Reporter = Callable[[Judgement, Program | None, MemoryProfile | None], None]


@contextmanager
def reporting(path: str | None, title: str, options: JudgingOptions) -> Iterator[Reporter]:
    """Yields the function that writes the page, if there is a `path`. An error gets a page too."""

    def report(judgement: Judgement, program: Program | None, memory: MemoryProfile | None) -> None:
        if path:
            write_page(path, Report(title, judgement, options.command_line, program, memory))

    try:
        yield report
    except Error as error:
        with suppress(Error):  # The first error is the one to tell of.
            report(Judgement(faults=[str(error)]), None, None)
        raise
