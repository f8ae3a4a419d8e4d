"""What a run or a saved case says of the card's warnings. `ttrt check` has the whole list."""

from collections.abc import Sequence

from ttrt.card.check import CardWarning, summary


def mention(warnings: Sequence[CardWarning]) -> str:
    return f"{summary(warnings)}; see `ttrt check`"


def refusal(warnings: Sequence[CardWarning]) -> str:
    """The failure that `--strict` makes of them, with the first rule and its remedy."""
    first = warnings[0]
    rule = f"{first.rule} (ttnn {first.release}); {first.found}. {first.remedy}"
    return f"{summary(warnings)}: {rule}"
