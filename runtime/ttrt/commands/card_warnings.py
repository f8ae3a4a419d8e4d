"""The card's warnings on one binary, as `ttrt check` says and records them."""

from collections.abc import Sequence

from ttrt.card.check import CardWarning
from ttrt.commands.console import Console
from ttrt.ir.fields import Record

_SHOWN_IN_FULL = 5


def say_warnings(warnings: Sequence[CardWarning], console: Console) -> None:
    """Each rule once, with every op that breaks it."""
    by_rule: dict[tuple[str, str], list[CardWarning]] = {}
    for warning in warnings:
        by_rule.setdefault((warning.op.name, warning.rule), []).append(warning)
    for (name, rule), group in by_rule.items():
        first = group[0]
        console.say(f"warning: {name}: {rule} ({first.kind}, ttnn {first.release})", "bad")
        for warning in group[:_SHOWN_IN_FULL]:
            console.say(f"  {warning.place}")
            console.paragraph(warning.found, "quiet", indent="    ")
        others: dict[str, list[str]] = {}
        for warning in group[_SHOWN_IN_FULL:]:
            source = f" ({warning.source})" if warning.source else ""
            others.setdefault(warning.op.program, []).append(f"{warning.op.index}{source}")
        if others:
            places = (f"program {key}, op {', '.join(ops)}" for key, ops in others.items())
            console.paragraph(f"also {'; '.join(places)}")
        console.paragraph(f"try: {first.remedy}")


def warning_record(warning: CardWarning) -> Record:
    op, facts = warning.op, ("source", "kind", "rule", "found", "remedy", "release")
    place = {"program": op.program, "op_index": op.index, "op": op.name, "location": op.location}
    return place | {name: getattr(warning, name) for name in facts}
