"""The warnings against what real ttnn said: of one-op programs, and of the compiled cases."""

import re

import ttrt
from scripts.card.records import read_cases
from scripts.card.score import REFUSED, judge
from support import DATA, PROGRAMS


def test_the_warnings_agree_with_the_verdicts_set_aside():
    judged = [judge(case) for case in read_cases(DATA / "card" / "set_aside.jsonl.xz")[::2]]
    refused = [each for each in judged if each.verdict == REFUSED]
    assert len(refused) > 500
    assert sum(each.is_flagged for each in refused) >= 0.95 * len(refused)
    assert sum(each.is_false_alarm for each in judged) <= 0.01 * (len(judged) - len(refused))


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
