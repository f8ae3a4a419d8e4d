"""With `pytest --ttrt`, each `.ttnn` file is a test, so that suites spread with pytest-xdist."""

from collections.abc import Iterator
from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ttrt")
    group.addoption("--ttrt", action="store_true", help="collect saved .ttnn cases")
    group.addoption("--ttrt-update", action="store_true", help="collect them, and record them")
    group.addoption("--ttrt-schema", help="a tt-mlir checkout or .bfbs to read them with")
    group.addoption(
        "--ttrt-allow-native-code", action="store_true", help="let them run their host code"
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    asked = parent.config.getoption("ttrt") or parent.config.getoption("ttrt_update")
    if not asked or file_path.suffix != ".ttnn":
        return None
    from ttrt.cases.outcome import is_byproduct  # Every pytest run imports this module.

    if is_byproduct(file_path, parent.config.rootpath):
        return None
    return _CaseFile.from_parent(parent, path=file_path)


class _CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield _Case.from_parent(self, name=self.path.stem)


class _Case(pytest.Item):
    def runtest(self) -> None:
        from ttrt.cases.case import run_case  # Only a run that has cases pays for torch.

        names = ("update", "schema", "allow_native_code")
        options = {name: self.config.getoption(f"ttrt_{name}") for name in names}
        outcome = run_case(self.path, **options)
        if not outcome.passed:
            pytest.fail("\n".join(outcome.messages), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
