"""Reads cards.txt. To count how many of its points ttrt has: python -m data.chip.cards"""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arithmetic.recordings import FLOAT64, build, compute

from .operands import Case, Operand

SPECIAL_OPERANDS = 0.0, -0.0, np.inf, -np.inf, np.nan


class Points(NamedTuple):
    part: str
    chip: str
    is_special: bool
    case: Case
    on_card: np.ndarray

    def __str__(self):
        return f"{self.chip}/{self.case.op}/{self.case.dtype}{'/special' * self.is_special}"

    def computed(self, arithmetic="chip"):
        return compute(*build(self.case, self.chip), arithmetic).ravel()

    def are_equal(self):
        """Bit for bit. The report does not give the bits of a NaN."""
        ours, theirs = self.computed(), self.on_card
        return (ours.view(np.int32) == theirs.view(np.int32)) | np.isnan(ours) & np.isnan(theirs)

    def are_close(self):
        """Equal, or with an error that is from a quarter of the card's to four times it."""
        truth = self.computed(FLOAT64)
        with np.errstate(all="ignore"):
            ratio = np.abs(self.computed() - truth) / np.abs(self.on_card - truth)
        return self.are_equal() | (ratio >= 1 / 4) & (ratio <= 4)


def _case(op, dtype, columns):
    x, *others = (Operand(np.array([column]), dtype) for column in columns)
    if op == "gelu_bw":
        return Case(op, {"grad": Operand(np.ones_like(x.values), dtype), "input": x})
    if op == "leaky_relu":
        return Case(op, {"in": x, "parameter": 0.01})
    return Case(op, {"lhs": x, "rhs": others[0]} if others else {"in": x})


def read():
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("["):
            part = line.strip("[]")
        elif line and not line.startswith("#"):
            (chip, dtype, op), worst, special = (field.split() for field in line.split("|"))
            *columns, results = np.float32([p.replace("=", ",").split(",") for p in worst]).T
            yield Points(part, chip, False, _case(op, dtype, columns), results)
            columns = [SPECIAL_OPERANDS, np.ones(len(special))][: len(columns)]
            yield Points(part, chip, True, _case(op, dtype, columns), np.float32(special))


def main():
    totals = {}
    for points in read():
        equal, close = points.are_equal(), points.are_close()
        found = Counter(points=len(equal), equal=int(equal.sum()), close=int(close.sum()))
        kind = "special operands" if points.is_special else "worst points"
        totals.setdefault(f"{points.part}, {kind}", Counter()).update(found)
        if not equal.all():
            print(f"{points}: ttrt {points.computed()}, the card {points.on_card}")
    for name, counts in totals.items():
        print(f"{name}: {dict(counts)}")


if __name__ == "__main__":
    main()
