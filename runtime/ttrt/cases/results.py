"""What became of each file, as an exit status and as JUnit XML. No torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from ttrt.errors import printable
from ttrt.files import PathLike, write_file

if TYPE_CHECKING:
    from ttrt.pipeline.outcome import Outcome


class Status(StrEnum):
    """Spelled as in upstream's result files."""

    PASS = "pass"
    MISMATCH = "test_error"
    ERROR = "error"
    SKIP = "skip"
    XFAIL = "xfail"  # Our own: a saved case that failed, as its `.xfail` file says it will.


_JUNIT_KINDS = {Status.MISMATCH: "failure", Status.XFAIL: "skipped"}


@dataclass
class FileResult:
    path: str
    status: Status
    messages: list[str] = field(default_factory=list)
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    """What a card would refuse. They fail nothing."""
    modelled_ops: dict[str, int] = field(default_factory=dict)
    """In the chip's arithmetic, how many are exact, approximate and not modelled."""
    idle_overrides: list[str] = field(default_factory=list)
    """Those of that arithmetic which choose none of its ops."""

    @property
    def passed(self) -> bool:
        """Whether it lets the suite pass, as an expected failure does."""
        return self.status in (Status.PASS, Status.XFAIL)

    def add(self, status: Status, messages: Iterable[str]) -> None:
        """Take in the result of one more part of the work. An error outranks a mismatch."""
        if status is not Status.PASS and self.status is not Status.ERROR:
            self.status = status
        self.messages += messages


def status_of(outcome: "Outcome") -> Status:
    if outcome.faults:
        return Status.ERROR
    return Status.MISMATCH if outcome.passed is False else Status.PASS


def exit_status(results: Iterable[FileResult]) -> int:
    """0 if all passed, 42 for numeric mismatches alone, and otherwise 1."""
    statuses = {result.status for result in results if not result.passed}
    return 0 if not statuses else 42 if statuses == {Status.MISMATCH} else 1


def write_junit(
    path: PathLike, results: Sequence[FileResult], extras: Sequence[dict[str, str]] | None = None
) -> None:
    """`extras` has more attributes for each test case."""
    mismatches = sum(result.status is Status.MISMATCH for result in results)
    errors = sum(not result.passed for result in results) - mismatches
    skipped = sum(result.status is Status.XFAIL for result in results)
    totals = {"tests": len(results), "failures": mismatches, "errors": errors, "skipped": skipped}
    attributes = {"name": "TTRT"} | {key: str(count) for key, count in totals.items()}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for result, extra in zip(results, extras or [{}] * len(results), strict=True):
        named = {
            "name": result.path or "ttrt",
            "classname": "ttrt",
            "time": f"{result.seconds:.3f}",
        } | extra
        case = ElementTree.SubElement(
            suite, "testcase", {k: printable(v) for k, v in named.items()}
        )
        if result.status is not Status.PASS:
            lines = list(map(printable, result.messages))
            kind = _JUNIT_KINDS.get(result.status, "error")
            ElementTree.SubElement(case, kind, message=lines[0]).text = "\n".join(lines)
    ElementTree.indent(root)
    write_file(path, ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
