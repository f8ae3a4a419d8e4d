"""What became of each file, as an exit status and as JUnit XML. No torch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from xml.etree import ElementTree

from ttrt.errors import located, printable
from ttrt.files import PathLike, write_file


class Status(StrEnum):
    """Spelled as in upstream's result files."""

    PASS = "pass"
    MISMATCH = "test_error"
    ERROR = "error"
    SKIP = "skip"


@dataclass
class Outcome:
    path: str
    status: Status
    messages: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return self.status is Status.PASS

    def add(self, status: Status, messages: Iterable[str]) -> None:
        """Take in the result of one more part of the work. An error outranks a mismatch."""
        if status is not Status.PASS and self.status is not Status.ERROR:
            self.status = status
        self.messages += messages


def exit_status(outcomes: Iterable[Outcome]) -> int:
    """0 if all passed, 42 for numeric mismatches alone, and otherwise 1."""
    statuses = {outcome.status for outcome in outcomes} - {Status.PASS}
    return 0 if not statuses else 42 if statuses == {Status.MISMATCH} else 1


def find_files(paths: Iterable[PathLike], *suffixes: str) -> list[Path]:
    """Each file named, and those with one of `suffixes` under each folder, sorted by path."""
    found: list[Path] = []
    for path in map(Path, paths):
        with located(path):
            if not path.is_dir():
                found.append(path)
                continue
            for suffix in suffixes:
                files = (file for file in path.rglob(f"*{suffix}") if not file.is_dir())
                found += sorted(file for file in files if not is_byproduct(file, path))
    return list(dict.fromkeys(found))


def is_byproduct(file: Path, searched: Path) -> bool:
    """Whether a search would be misled by it: macOS's `._NAME`, or an artifact's `NAME/NAME`."""
    artifact = file.name == file.parent.name and searched not in file.parents[:2]
    return artifact or file.name.startswith("._")


def write_junit(
    path: PathLike, outcomes: Sequence[Outcome], extras: Sequence[dict[str, str]] | None = None
) -> None:
    """`extras` has more attributes for each test case."""
    mismatches = sum(outcome.status is Status.MISMATCH for outcome in outcomes)
    errors = sum(not outcome.passed for outcome in outcomes) - mismatches
    totals = {"tests": len(outcomes), "failures": mismatches, "errors": errors, "skipped": 0}
    attributes = {"name": "TTRT"} | {key: str(count) for key, count in totals.items()}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes)
    for outcome, extra in zip(outcomes, extras or [{}] * len(outcomes), strict=True):
        named = {
            "name": outcome.path or "ttrt",
            "classname": "ttrt",
            "time": f"{outcome.seconds:.3f}",
        } | extra
        case = ElementTree.SubElement(
            suite, "testcase", {k: printable(v) for k, v in named.items()}
        )
        if not outcome.passed:
            lines = list(map(printable, outcome.messages))
            kind = "failure" if outcome.status is Status.MISMATCH else "error"
            ElementTree.SubElement(case, kind, message=lines[0]).text = "\n".join(lines)
    ElementTree.indent(root)
    write_file(path, ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))
