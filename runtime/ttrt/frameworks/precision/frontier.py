"""Which weights to narrow: those that save most bytes for their error, as far as a budget goes."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

_Weight = TypeVar("_Weight", bound=Hashable)
_Form = TypeVar("_Form")

_ROUNDS = 3  # Each costs a bisection, and finds less than the one before.


class Level(NamedTuple, Generic[_Form]):
    form: _Form
    size: int
    cost: float
    """Its estimated share of the squared error."""


class _Descent(NamedTuple, Generic[_Weight, _Form]):
    price: float
    """The cost of each byte saved."""
    cost: float
    weight: _Weight
    form: _Form


def smallest_choice(
    levels: Mapping[_Weight, Sequence[Level[_Form]]], fits: Callable[[dict[_Weight, _Form]], bool]
) -> dict[_Weight, _Form]:
    """A form for each weight that leaves its first level. The empty choice is known to fit.

    The costs only give the order. How far to go is found by trying, since errors do not quite add.
    """
    descents = []
    for weight, each in levels.items():
        price = 0.0
        for wide, narrow in pairwise(each):
            cost = narrow.cost - wide.cost
            price = max(price, cost / (wide.size - narrow.size))  # A weight's stay in order.
            descents.append(_Descent(price, cost, weight, narrow.form))
    descents.sort(key=lambda each: each.price)
    chosen: dict[_Weight, _Form] = {}

    def after(count: int) -> dict[_Weight, _Form]:
        return chosen | {each.weight: each.form for each in descents[:count]}

    for _ in range(_ROUNDS):
        count = bisect_left(range(len(descents)), True, key=lambda at: not fits(after(at + 1)))
        chosen = after(count)
        if count == len(descents):
            break
        # What is left of the budget may still hold smaller descents than the one that broke it.
        broke, *rest = descents[count:]
        descents = [x for x in rest if x.cost < broke.cost and x.weight != broke.weight]
    return chosen
