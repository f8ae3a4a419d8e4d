"""The table of rules, by the names of their ops.

A rule takes a TTIR op's operands in order and its attributes by name, so an attribute that it does
not know is an error, as is one that does not fit its annotation. It returns the op's results, which
are then cast to their declared dtypes.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Any, NamedTuple, TypeVar, get_args, get_origin

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.formats.ttir.site import Site
from ttrt.formats.ttnn import catalog
from ttrt.ir.specs import SPECS
from ttrt.ir.types import TensorRef

Rule = Callable[..., TensorRef | Sequence[TensorRef]]
RULES: dict[str, Rule] = {}
_R = TypeVar("_R", bound=Rule)


def lowers(*names: str) -> Callable[[_R], _R]:
    def register(rule: _R) -> _R:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


@dataclass(eq=False)
class _SameAs:
    name: str
    defaults: Mapping[str, Any]

    def __call__(self, site: Site, /, *operands: TensorRef, **stated: Any) -> Sequence[TensorRef]:
        return site.add(self.name, operands, site.types, {**self.defaults, **stated})


def same_as(names: str, ttnn_name: str = "", **defaults: Any) -> None:
    """These ops have the operands and attributes of a TTNN op, by default that of their name."""
    RULES.update({name: _SameAs(ttnn_name or name, defaults) for name in names.split()})


def refuse(names: str, reason: str) -> None:
    def rule(site: Site, *_: TensorRef, **__: Any) -> TensorRef:
        raise UnsupportedError(reason)

    RULES.update(dict.fromkeys(names.split(), rule))


class Signature(NamedTuple):
    least_operands: int
    most_operands: float
    attributes: Mapping[str, inspect.Parameter]
    others: inspect.Parameter | None  # For a rule that takes any attribute.

    def check(self, stated: Mapping[str, Any]) -> None:
        for name, value in stated.items():
            if not (parameter := self.attributes.get(name, self.others)):
                raise UnsupportedError(f"ttrt does not know its attribute {abridged(name, 60)}")
            if not _conforms(value, parameter.annotation):
                raise Error(f"its attribute {abridged(name, 60)} cannot be {value!r:.60}")
        for name, parameter in self.attributes.items():
            if name not in stated and parameter.default is parameter.empty:
                raise Error(f"it lacks the attribute {name}")


@cache
def signature_of(rule: Rule) -> Signature:
    _, *parameters = inspect.signature(rule).parameters.values()
    operands = [each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
    least = max(sum(each.default is each.empty for each in operands), 1)
    most = math.inf if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(operands)
    if isinstance(rule, _SameAs):
        most = sum(catalog.takes_tensor(f.type) for f in catalog.op_fields(rule.name).values())
        least = most if SPECS[rule.name].elementwise else least
    return Signature(
        least,
        most,
        {each.name: each for each in parameters if each.kind is each.KEYWORD_ONLY},
        next((each for each in parameters if each.kind is each.VAR_KEYWORD), None),
    )


def _conforms(value: Any, annotation: Any) -> bool:
    if isinstance(annotation, UnionType):
        return any(_conforms(value, choice) for choice in get_args(annotation))
    if get_origin(annotation):
        (item,) = get_args(annotation)
        return isinstance(value, list) and all(_conforms(each, item) for each in value)
    return annotation is Any or isinstance(
        value, int | float if annotation is float else annotation
    )
