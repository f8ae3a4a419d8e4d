"""With `pytest --ttrt`, each saved case is a test, so that suites spread with pytest-xdist.

Every pytest run imports this module, so it imports the rest of ttrt only once a flag asks.
"""

import os
from collections.abc import Generator, Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

_CASES = pytest.StashKey[list[Path]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ttrt")
    group.addoption("--ttrt", action="store_true", help="collect saved .ttnn cases")
    group.addoption("--ttrt-update", action="store_true", help="collect them, and record them")
    group.addoption("--ttrt-schema", help="a tt-mlir checkout or .bfbs to read them with")
    group.addoption(
        "--ttrt-allow-native-code", action="store_true", help="let them run their host code"
    )
    group.addoption("--ttrt-arithmetic", help="torch, chip or exact, in the place of their own")
    group.addoption("--ttrt-strict", action="store_true", help="fail those that a card refuses")


def _is_asked(config: pytest.Config) -> bool:
    return bool(config.getoption("ttrt") or config.getoption("ttrt_update"))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not _is_asked(parent.config) or file_path.suffix.lower() not in (".ttnn", ".mlir"):
        return None
    if parent.session.isinitpath(file_path) or file_path in _cases_in(parent):
        return _CaseFile.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """Add the cases that pytest cannot see, since their binaries are gone."""
    report = yield
    is_folder = isinstance(collector, pytest.Directory)
    if is_folder and report.passed and _is_asked(collector.config) and _is_searched(collector):
        lost = (case for case in _cases_in(collector) if not os.path.isfile(case))
        report.result += [_CaseFile.from_parent(collector, path=case) for case in lost]
        _warn_of_unsearched(collector)
    return report


def _is_searched(folder: pytest.Collector) -> bool:
    """pytest also lists the folders above those that it is asked for."""
    return any(map(folder.session.isinitpath, (folder.path, *folder.path.parents)))


def _cases_in(folder: pytest.Collector) -> list[Path]:
    from ttrt.cases.search import Folder

    def note(text: str) -> None:
        if _is_searched(folder):
            folder.warn(pytest.PytestCollectionWarning(text))

    if _CASES not in folder.stash:
        listing = Folder(folder.path)
        cases = listing.cases(note, recording=folder.config.getoption("ttrt_update"))
        folder.stash[_CASES] = [case for case in cases if not listing.is_artifact(case)]
    return folder.stash[_CASES]


def _warn_of_unsearched(folder: pytest.Collector) -> None:
    """By default pytest passes over folders with such names as `build` and `dist`."""
    from ttrt.cases.layout import EXPECTED

    for pattern in folder.config.getini("norecursedirs"):
        for child in folder.path.iterdir():
            unsearched = fnmatch(child.name, pattern) and not folder.session.isinitpath(child)
            if unsearched and any(child.rglob(f"*{EXPECTED}")):
                text = f"the cases in {child} are left out by norecursedirs; name it to run them"
                folder.warn(pytest.PytestCollectionWarning(text))


class _CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield _Case.from_parent(self, name=self.path.stem)


class _Case(pytest.Item):
    def runtest(self) -> None:
        from ttrt.cases.case import run_case
        from ttrt.cases.results import Status

        names = ("update", "schema", "allow_native_code", "arithmetic", "strict")
        options = {name: self.config.getoption(f"ttrt_{name}") for name in names}
        outcome = run_case(self.path, **options)
        self.add_report_section("call", "card warnings", "\n".join(outcome.warnings))
        if outcome.status is Status.XFAIL:
            pytest.xfail(outcome.messages[0])
        if not outcome.passed:
            pytest.fail("\n".join(outcome.messages), pytrace=False)
        for message in outcome.messages:
            self.warn(pytest.PytestWarning(message))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
