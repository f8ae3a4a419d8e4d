"""The card's memory account, as the JSON that report_memory.js reads."""

from collections import defaultdict, deque
from collections.abc import Sequence

from ttrt.card import explanation
from ttrt.card.account import Usage, group_name
from ttrt.card.check import Account
from ttrt.compare.rows import Row
from ttrt.compare.wording import place
from ttrt.errors import abridged
from ttrt.ir.fields import Record
from ttrt.ir.program import Op


def memory_data(card: Account, rows: Sequence[Row]) -> Record | None:
    """A moment is a position among the ops that the card runs, and a step is one among `rows`."""
    if not card.usages:
        return None
    steps: defaultdict[Op, deque[int]] = defaultdict(deque)  # An op runs once for each call.
    for step, row in enumerate(rows):
        if row.result == 0:
            steps[row.op].append(step)
    return {
        "moments": [
            {"op": place(op), "step": steps[op].popleft() if steps[op] else None} for op in card.ops
        ],
        "regions": [_region(usage) for usage in card.usages if usage.peak],
        "leaks": [abridged(f"{block.type}, from {block.owner}") for block in card.leaks],
    }


def _region(usage: Usage) -> Record:
    cores = usage.banks if usage.name.startswith("L1") else 1  # L1 is spoken of by the core.
    return {
        "name": usage.name,
        "summary": f"{explanation.fullness(usage)}, {explanation.where(usage)}",
        "overflows": usage.excess > 0,
        "peakMoment": usage.step,
        "used": [size // cores for size in usage.used],
        "kinds": {kind: size // cores for kind, size in usage.kinds.items()},
        "tensors": [
            (
                abridged(each.name),
                abridged(group_name(each.name)),
                each.kind,
                f"{each.type.dtype}{list(each.type.shape)}",
                each.size // cores,
                each.first,
                each.last,
            )
            for each in usage.tensors
        ],
    }
