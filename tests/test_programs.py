"""Every saved program gives the values that JAX or numpy computed for it."""

import pytest

from support import PROGRAMS
from ttrt.cases.case import run_case

CASES = sorted(PROGRAMS.rglob("*.ttnn"))


def test_no_case_has_lost_its_binary():
    expected = {path.name.partition(".")[0] for path in PROGRAMS.rglob("*.expected.safetensors")}
    assert expected == {path.stem for path in CASES} != set()


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_saved_case(path):
    outcome = run_case(path)
    assert outcome.passed, "\n".join(outcome.messages)
