"""Each page's `sh` and `python` blocks run, in order, in a folder of their own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ttrt
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for folder in ("programs", "examples", "schema"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace, script = {"__name__": "__main__"}, tmp_path / "example.py"
    script.touch()
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            script.write_text(script.read_text() + code)  # So that an error can quote its line.
            padding = "\n" * (script.read_text().count("\n") - code.count("\n"))
            exec(compile(padding + code, script, "exec"), namespace)
        else:
            done = subprocess.run(["bash", "-eo", "pipefail", "-c", code], capture_output=True)
            assert done.returncode == 0, f"{code}\n{(done.stdout + done.stderr).decode()}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_no_example_escapes_these_tests():
    fences = {x for page in PAGES for x in re.findall(r"^ *```(\w+)", page.read_text(), re.M)}
    assert fences <= {"python", "sh", "console", "text", "yaml", "json", "mlir"}
    assert [page.name for page in PAGES if re.search(r"^ +```", page.read_text(), re.M)] == []


@pytest.mark.parametrize("name", ["python.md", "api.md"])
def test_every_public_name_is_documented(name):
    page = (ROOT / "docs" / "reference" / name).read_text()
    assert [each for each in ttrt.__all__ if not re.search(rf"[`.]{each}\b", page)] == []
