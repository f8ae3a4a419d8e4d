"""The warnings against what real ttnn said: of one-op programs, and of the compiled cases."""

import re

import pytest

import ttrt
from scripts.card.records import read_cases
from scripts.card.score import REFUSED, dram_ratio, judge
from support import DATA, PROGRAMS


@pytest.mark.parametrize(("name", "step"), [("regression", 2), ("studied_large", 4)])
def test_the_warnings_agree_with_ttnns_verdicts(name, step):
    """No test reads `fresh/`: what gates a change can no longer measure it."""
    judged = [judge(case) for case in read_cases(DATA / "card" / f"{name}.jsonl.xz")[::step]]
    refused = [each for each in judged if each.verdict == REFUSED]
    assert len(refused) > 250
    assert sum(each.is_flagged for each in refused) >= 0.95 * len(refused)
    assert sum(each.is_false_alarm for each in judged) <= 0.01 * (len(judged) - len(refused))


def test_the_dram_that_an_op_takes_is_mostly_what_ttnn_took():
    cases = read_cases(DATA / "card" / "studied_large.jsonl.xz")[::8]
    ratios = [ratio for ratio in map(dram_ratio, cases) if ratio is not None]
    assert len(ratios) > 200
    assert sum(abs(ratio - 1) <= 0.1 for ratio in ratios) >= 0.8 * len(ratios)


def test_the_compiled_cases_draw_just_the_warnings_that_their_readme_lists():
    section = (PROGRAMS / "README.md").read_text().split("## What a card")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.*`) \| `(\w+)` \|", section, re.MULTILINE)
    listed = {(case, op) for cases, op in rows for case in re.findall(r"`(.*?)`", cases)}
    found = {
        (f"{path.parent.name}/{path.stem}", warning.op.name)
        for path in PROGRAMS.glob("*/*.ttnn")
        if path.parent.name != "built"
        for warning in ttrt.check_card(ttrt.load(path))
    }
    assert found == listed
