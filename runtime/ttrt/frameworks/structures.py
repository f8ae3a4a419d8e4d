"""Find the tensors in PyTorch arguments and results, and put others in their places.

torch's pytrees know containers. A key-value cache is a plain object that holds tensors and that a
model changes, so such objects are opened too.
"""

import sys
from argparse import Namespace
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from ttrt.errors import abridged
from ttrt.frameworks import torch_private

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device})
_NOT_MODELS = ("ttrt.", "torch._", "torch.fx.", "numpy.")
_T = TypeVar("_T")


class Slot(NamedTuple):
    index: int  # type: ignore[assignment]


@dataclass(frozen=True, eq=False, slots=True)
class Fixed:
    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and (
            self.value is other.value or _equal(self.value, other.value)
        )


class Held(NamedTuple):
    """An object of the model's own, by its number in the `ModelState`."""

    number: int
    kind: type


class Container(NamedTuple):
    kind: type
    context: Any
    children: tuple["Structure", ...]


class Instance(NamedTuple):
    """A list, dict or object, which a model can change."""

    kind: type
    number: int
    """Objects are numbered as they are met. One that is met again has no `members`."""
    members: tuple[tuple[Any, "Structure"], ...] | None


Structure = Slot | Fixed | Held | Container | Instance


def _for_each_class(function: Callable[[type], _T]) -> Callable[[type], _T]:
    """`cache`, in a form in which mypy takes a class as an argument."""
    return cache(function)


def _equal(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, np.ndarray | np.generic):
        return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())
    return repr(one) == repr(other) if isinstance(one, float) else (one == other) is True


@_for_each_class
def holds_data(kind: type) -> bool:
    """Whether the attributes of such an object can be a model's data. A logger's cannot."""
    if issubclass(kind, SimpleNamespace | Namespace | torch.nn.Module):
        return True
    home = f"{kind.__module__}."
    is_machinery = home.startswith(_NOT_MODELS) or home.split(".")[0] in sys.stdlib_module_names
    has_attributes = kind.__dictoffset__ or slots_of(kind)
    return bool(has_attributes) and not is_machinery and not issubclass(kind, type | Enum)


@_for_each_class
def slots_of(kind: type) -> tuple[str, ...]:
    declared = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    members = (item for names in declared for item in names.items())
    return tuple(name for name, each in members if type(each).__name__ == "member_descriptor")


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, list | dict):
        return list(value.items() if isinstance(value, dict) else enumerate(value))
    slots = [(name, getattr(value, name)) for name in slots_of(type(value)) if hasattr(value, name)]
    return [*getattr(value, "__dict__", {}).items(), *slots]


def _refill(value: Any, members: dict[Any, Any]) -> None:
    if isinstance(value, list):
        value[:] = members.values()
        return
    for name in members.keys() & slots_of(type(value)):
        object.__setattr__(value, name, members.pop(name))
    table = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    table.clear()
    table.update(members)


@_for_each_class
def _form(kind: type) -> type:
    if issubclass(kind, torch.Tensor):
        return Slot
    # As pytrees, those that can be changed would come back as copies, without their changes.
    is_object = holds_data(kind) and not issubclass(kind, tuple | list | dict)
    if torch_private.is_pytree(kind) and not is_object and kind not in (list, dict, OrderedDict):
        return Container
    is_open = issubclass(kind, list | dict) or (is_object and not issubclass(kind, torch.nn.Module))
    return Instance if is_open else Fixed


class Flattener:
    """Collects the tensors and objects of all that it is given."""

    def __init__(
        self, objects: Sequence[object] = (), held: Mapping[int, int] | None = None
    ) -> None:
        """`held` has the numbers of the model's own objects, by their ids."""
        self.tensors: list[torch.Tensor] = []
        self.fixed: list[object] = []
        """What was not opened, other than plain values."""
        self.objects = list(objects)
        self._numbers = {id(each): number for number, each in enumerate(objects)}
        self._opened: set[int] = set()
        self._held = held or {}

    def flatten(self, value: Any) -> Structure:
        kind = type(value)
        if kind in PLAIN:
            return Fixed(value)
        form = _form(kind)
        if form is Slot:
            self.tensors.append(value)
            return Slot(len(self.tensors) - 1)
        if form is Container:
            children, context = torch_private.pytree_parts(value)
            return Container(kind, context, tuple(map(self.flatten, children)))
        if id(value) in self._held:
            return Held(self._held[id(value)], kind)
        if form is Fixed:
            self.fixed.append(value)
            return Fixed(value)
        number = self._numbers.setdefault(id(value), len(self.objects))
        if number == len(self.objects):
            self.objects.append(value)
        if number in self._opened:
            return Instance(kind, number, None)
        self._opened.add(number)
        return Instance(kind, number, tuple((k, self.flatten(v)) for k, v in _members(value)))


def rebuild(
    structure: Structure, tensors: Sequence[Any], objects: dict[int, Any], held: Sequence[Any] = ()
) -> Any:
    """The value with `tensors` in its slots. Of `objects`, by number, those given are updated."""

    def built(part: Structure) -> Any:
        match part:
            case Slot():
                return tensors[part.index]
            case Fixed():
                return part.value
            case Held():
                return held[part.number]
            case Container():
                children = list(map(built, part.children))
                return torch_private.pytree_from(part.kind, children, part.context)
        if part.number not in objects:
            base = next(x for x in (OrderedDict, dict, list, object) if issubclass(part.kind, x))
            blank = SimpleNamespace if issubclass(part.kind, SimpleNamespace) else base
            objects[part.number] = blank.__new__(part.kind)
        if part.members is not None:
            _refill(objects[part.number], {key: built(each) for key, each in part.members})
        return objects[part.number]

    return built(structure)


def joined_path(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def leaves(structure: Structure, path: str = "") -> Iterator[tuple[str, Structure]]:
    """Each part that has no parts, with its dotted name."""
    parts: Sequence[tuple[object, Structure]] = ()
    if isinstance(structure, Instance):
        parts = structure.members or ()
    elif isinstance(structure, Container):
        context, count = structure.context, len(structure.children)
        is_keyed = issubclass(structure.kind, dict) and len(context) == count
        parts = list(zip(context if is_keyed else range(count), structure.children, strict=True))
    if not parts:
        yield path, structure
    for key, part in parts:
        yield from leaves(part, joined_path(path, key))


def slot_names(structure: Structure, path: str = "") -> dict[int, str]:
    return {part.index: name for name, part in leaves(structure, path) if isinstance(part, Slot)}


def difference(wanted: Structure, found: Structure) -> str:
    """The first way in which `found` is not what a model was compiled for."""
    before, now = dict(leaves(wanted)), dict(leaves(found))
    for name in (*before, *now):
        if (was := before.get(name)) != (part := now.get(name)):
            return f"{abridged(name)} is {_described(part)}, and was {_described(was)}"
    return "they are held in containers of other types"


def _described(part: Structure | None) -> str:
    if isinstance(part, Fixed):
        if isinstance(part.value, np.ndarray):
            return "a numpy array, whose values are fixed (see torch.from_numpy)"
        return abridged(repr(part.value), 60)
    if isinstance(part, Slot):
        return "a tensor"
    return f"a {part.kind.__name__}" if part else "not there"
