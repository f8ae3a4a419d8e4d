"""How far ttrt's warnings agree with recorded verdicts of ttnn. This needs no ttnn."""

import argparse
from collections import Counter
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import ttrt
from scripts.card.records import Case, read_cases
from ttrt.card.chip import Chip
from ttrt.card.launch import describe
from ttrt.card.storage import in_dram
from ttrt.card.system import describe as describe_system
from ttrt.device.memory import bytes_per_bank
from ttrt.ir.types import TensorType

REFUSED, RETYPED, ACCEPTED = "refused", "ran, with a result of another type", "ran as declared"
_LEAST_BYTES_A_BANK = 20_000  # Below this, small tables and rounding to pages decide.
_FATAL = {"refused", "memory"}


class Judged(NamedTuple):
    case: Case
    verdict: str
    warnings: list[ttrt.CardWarning]

    @property
    def is_flagged(self) -> bool:
        """Whether a warning says what happened. A refusal needs more than a word on the result."""
        kinds = {warning.kind for warning in self.warnings}
        return bool(kinds & {REFUSED: _FATAL, RETYPED: {"result"}}.get(self.verdict, set()))

    @property
    def is_false_alarm(self) -> bool:
        kinds = {warning.kind for warning in self.warnings}
        return (
            self.verdict != REFUSED
            and bool(kinds)
            and (self.verdict == ACCEPTED or bool(kinds & _FATAL))
        )

    @property
    def agrees(self) -> bool:
        return not self.is_false_alarm and (self.is_flagged or self.verdict == ACCEPTED)

    def __str__(self) -> str:
        case = self.case
        theirs = case.refusal or f"gives {', '.join(map(describe, case.gives))}"
        fields = ", ".join(f"{name}={_text(value)}" for name, value in case.fields.items())
        ours = "; ".join(warning.rule for warning in self.warnings) or "nothing"
        call = f"{case.system} {case.op}({fields}) -> {_text(case.results)}"
        return f"{call}\n  ttnn: {theirs}\n  ttrt: {ours}"


def judge(case: Case) -> Judged:
    pairs = zip(case.results, case.gives, strict=False)
    is_declared = all(_stored(declared) == _stored(given) for declared, given in pairs)
    verdict = REFUSED if case.refusal else ACCEPTED if is_declared else RETYPED
    return Judged(case, verdict, ttrt.check_card(case.builder().build()))


def dram_ratio(case: Case) -> float | None:
    """The most DRAM that the op takes beyond its operands, as a share of what it took in ttnn."""
    changes = (event[1] for event in case.events if event[0] == "dram")
    theirs = max(accumulate(changes), default=0)
    if case.refusal or theirs <= _LEAST_BYTES_A_BANK:
        return None
    binary, region = case.builder().build(), Chip.of(describe_system(case.system)).dram
    given = [ref.type for ref in binary.programs[0].inputs if ref.type.on_device]
    operands = sum(bytes_per_bank(type, region) for type in given if in_dram(type))
    held = sum(each.size for each in ttrt.check_program(binary).dram.tensors_at(0))
    return (held / region.banks - operands) / theirs


def _stored(type: TensorType) -> tuple:
    """Without the shard spec, which ttnn often works out anew."""
    return type.dtype, type.layout, type.memory and (type.memory.buffer, type.memory.layout)


def _text(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return describe(value) if isinstance(value, TensorType) else str(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("verdicts", nargs="+", type=Path)
    parser.add_argument("--show", action="store_true", help="print each disagreement")
    options = parser.parse_args()
    judged = [judge(case) for path in options.verdicts for case in read_cases(path)]
    if options.show:
        print(*(each for each in judged if not each.agrees), sep="\n")
    totals = Counter(each.verdict for each in judged)
    for verdict in (REFUSED, RETYPED):
        flagged = sum(each.is_flagged for each in judged if each.verdict == verdict)
        print(f"ttnn {verdict}: {totals[verdict]:,}; ttrt said so of {flagged:,}")
    alarms = sum(each.is_false_alarm for each in judged)
    print(f"ttnn ran: {totals[RETYPED] + totals[ACCEPTED]:,}; ttrt warned wrongly of {alarms:,}")
    ratios = [ratio for each in judged if (ratio := dram_ratio(each.case)) is not None]
    near, over = sum(abs(r - 1) <= 0.1 for r in ratios), sum(r > 1.1 for r in ratios)
    print(
        f"DRAM within the op: {len(ratios):,}; ttrt is within 10% of {near:,}, and above {over:,}"
    )


if __name__ == "__main__":
    main()
