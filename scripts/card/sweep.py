"""Each op in every dtype and layout, which random draws alone would leave gaps in."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import ttrt
from scripts.card import generate
from scripts.card.draw import DRAM, L1
from scripts.card.records import Case
from ttrt.ir.types import DType, Layout, TensorType

_DRAWS = 6000
_STORAGES = [
    (d, layout) for d in DType for layout in Layout if layout == "tile" or not d.is_block_float
]


def cases(seed: str) -> Iterator[Case]:
    for base in _plain_cases(seed):
        for case in _variants(base):
            try:
                case.builder().build()
            except ttrt.Error:
                continue
            yield case


def _operands(case: Case) -> dict[str, TensorType]:
    return {name: value for name, value in case.fields.items() if isinstance(value, TensorType)}


def _plain_cases(seed: str) -> list[Case]:
    """For each op, a small program of floats in DRAM that draws no warning, if there is one."""

    def oddness(case: Case) -> tuple:
        types = [*_operands(case).values(), *case.results]
        is_placed = any(type.memory not in (DRAM, None) for type in types)
        is_usual = all(len(type.shape) > 1 and type.volume < 1 << 18 for type in types[:1])
        return bool(ttrt.check_card(case.builder().build())), is_placed, not is_usual

    by_op: dict[str, list[Case]] = {}
    for case in islice(generate.cases(seed), _DRAWS):
        by_op.setdefault(case.op, []).append(case)
    return [min(drawn[:12], key=oddness) for drawn in by_op.values()]


def _variants(base: Case) -> Iterator[Case]:
    """All tensors like the first change together. Then each operand changes alone."""
    operands = _operands(base)
    first = next(iter([*operands.values(), *base.results]))
    for dtype, layout in _STORAGES:

        def changed(value, dtype=dtype, layout=layout):
            if isinstance(value, list):
                return list(map(changed, value))
            if not isinstance(value, TensorType) or value.dtype is not first.dtype:
                return value
            follows = value.layout is first.layout or dtype.is_block_float
            return replace(value, dtype=dtype, layout=layout if follows else value.layout)

        fields = {name: changed(value) for name, value in base.fields.items()}
        yield replace(base, fields=fields, results=changed(base.results))
    for name, type in operands.items() if len(operands) > 1 else ():
        stored = [
            (d, layout) for d, layout in _STORAGES if (d is type.dtype) != (layout is type.layout)
        ]
        others = [replace(type, dtype=d, layout=layout) for d, layout in stored]
        for other in (*others, replace(type, memory=L1)):
            yield replace(base, fields=base.fields | {name: other})
