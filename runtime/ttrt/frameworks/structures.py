"""Find the tensors in PyTorch arguments and results, and put others in their places.

torch's pytrees know containers. A key-value cache is a plain object that holds tensors and that a
model changes, so such objects are opened too.
"""

from collections.abc import Sequence
from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

_PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device)
_CLOSED = (type, Enum, FunctionType, MethodType, ModuleType, torch.nn.Module)


class Slot(NamedTuple):
    index: int  # type: ignore[assignment]


class Constant(NamedTuple):
    kind: type
    value: Any


class Container(NamedTuple):
    kind: type
    context: Any
    children: tuple["Structure", ...]


class Instance(NamedTuple):
    kind: type
    number: int
    """Objects are numbered as they are met. One that is met again has no `attributes`."""
    attributes: tuple[tuple[str, "Structure"], ...] | None


Structure = Slot | Constant | Container | Instance


class Flattener:
    """Collects the tensors and objects of all that it is given."""

    def __init__(self, objects: Sequence[object] = ()) -> None:
        self.tensors: list[torch.Tensor] = []
        self.objects = list(objects)
        self._numbers = {id(each): number for number, each in enumerate(objects)}
        self._opened: set[int] = set()

    def flatten(self, value: Any) -> Structure:
        kind = type(value)
        if kind in _PLAIN:
            return Constant(kind, value)
        if isinstance(value, torch.Tensor):
            self.tensors.append(value)
            return Slot(len(self.tensors) - 1)
        if _is_container(value):
            children, context = pytree.SUPPORTED_NODES[_node_type(value)].flatten_fn(value)
            return Container(_node_type(value), context, tuple(map(self.flatten, children)))
        if isinstance(value, _CLOSED) or not hasattr(value, "__dict__"):
            return Constant(kind, value)
        number = self._numbers.setdefault(id(value), len(self.objects))
        if number == len(self.objects):
            self.objects.append(value)
        if number in self._opened:
            return Instance(kind, number, None)
        self._opened.add(number)
        attributes = [(name, self.flatten(each)) for name, each in vars(value).items()]
        return Instance(kind, number, tuple(attributes))


def _node_type(value: Any) -> Any:
    return pytree._get_node_type(value)


def _is_container(value: Any) -> bool:
    """An object that is registered as a pytree would come back as a copy, without its changes."""
    registered = _node_type(value) in pytree.SUPPORTED_NODES
    return registered and (isinstance(value, tuple | list | dict) or not hasattr(value, "__dict__"))


def rebuild(structure: Structure, tensors: Sequence[Any], objects: dict[int, Any]) -> Any:
    """The value with `tensors` in its slots. Of `objects`, by number, those given are updated."""
    if type(structure) is Slot:
        return tensors[structure.index]
    if type(structure) is Constant:
        return structure.value
    if type(structure) is Container:
        children = [rebuild(child, tensors, objects) for child in structure.children]
        return pytree.SUPPORTED_NODES[structure.kind].unflatten_fn(children, structure.context)
    assert type(structure) is Instance
    if structure.number not in objects:
        objects[structure.number] = object.__new__(structure.kind)
    instance = objects[structure.number]
    if structure.attributes is not None:
        state = {name: rebuild(each, tensors, objects) for name, each in structure.attributes}
        vars(instance).clear()
        vars(instance).update(state)
    return instance


def slot_names(structure: Structure, path: str) -> list[str]:
    """A dotted name for each tensor."""
    if type(structure) is Slot:
        return [path]
    parts: Sequence[tuple[object, Structure]] = ()
    if type(structure) is Instance:
        parts = structure.attributes or ()
    elif type(structure) is Container:
        keyed = issubclass(structure.kind, dict) if isinstance(structure.kind, type) else False
        named = keyed and len(structure.context) == len(structure.children)
        keys = structure.context if named else range(len(structure.children))
        parts = list(zip(keys, structure.children, strict=True))
    return [name for key, part in parts for name in slot_names(part, f"{path}.{key}")]
