"""All that a PyTorch model can read or set besides its arguments, as it is at one moment.

That is every object to be reached from the module or function: through attributes, containers and
closures, and through the global names in the user's own code. Tensors count by identity here.
"""

import dis
import inspect
import operator
import sysconfig
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash

from ttrt.frameworks import torch_private
from ttrt.frameworks.structures import PLAIN, holds_data, joined_path, slots_of

UNSET = object()
"""The value of a variable that has none."""
_LIBRARIES = ("site-packages", "dist-packages", sysconfig.get_path("stdlib"), "<frozen")
_CACHED = type(cache(len))
_WRAPPERS = {
    _CACHED: ("__wrapped__",),
    MethodType: ("__self__", "__func__"),
    partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}

_Parts = Iterator[tuple[str, Any]]


class Holder(NamedTuple):
    """A place whose contents can be changed."""

    views: tuple[Collection[Any], ...]
    """Live: its keys if it has any, and its values."""
    write: Callable[..., object]
    """Takes a list for each view."""

    def read(self) -> list[list[Any]]:
        return list(map(list, self.views))


class _Variable:
    """A name in a namespace, as a collection of one value."""

    def __init__(self, get: Callable[[], Any]) -> None:
        self._get = get

    def __len__(self) -> int:
        return 1

    def __contains__(self, value: object) -> bool:
        return value in iter(self)

    def __iter__(self) -> Iterator[Any]:
        try:
            yield self._get()
        except (AttributeError, KeyError, ValueError):  # The last is from an empty cell.
            yield UNSET


class ModelState:
    def __init__(self, roots: Sequence[object]) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}
        """The position in `objects`, by id."""
        self._names: list[list[str]] = []
        self.holders: list[Holder] = []
        self._arrays: list[tuple[Any, object]] = []
        self._outline: list[tuple[str, object]] = [("torch's settings", _torch_settings())]
        self._mentioned: dict[str, None] = {}
        self._followed: set[tuple[ModuleType, str]] = set()
        pending = [("", root) for root in reversed([*roots, *torch_private.GLOBAL_HOOKS])]
        while pending:
            pending += reversed(list(self._visit(*pending.pop())))
        self._saved = [holder.read() for holder in self.holders]
        # A model has thousands of holders, so they are all checked in a few passes of C code.
        self._sized = [holder.views[0] for holder in self.holders]
        self._sizes = list(map(len, self._sized))
        self._filled = [view for holder in self.holders for view in holder.views if len(view)]
        self._contents = list(chain.from_iterable(self._filled))

    def names_of(self, value: object) -> list[str]:
        """The paths by which it is reached, or one that is empty."""
        return self._names[self.numbers[id(value)]] if id(value) in self.numbers else [""]

    def is_current(self) -> bool:
        return (
            list(map(len, self._sized)) == self._sizes
            and all(map(operator.is_, chain.from_iterable(self._filled), self._contents))
            and all(_digest(array) == digest for array, digest in self._arrays)
            and _torch_settings() == self._outline[0][1]
        )

    def difference(self, other: "ModelState") -> str | None:
        """The first path at which they differ, other than in which object or tensor is there.

        If there is none, their objects and holders have the same numbers.
        """
        pairs = zip(self._outline, other._outline, strict=False)
        return next((ours[0] or "the module" for ours, theirs in pairs if ours != theirs), None)

    def changed(self) -> list[int]:
        """The holders that no longer hold what they did."""
        return [at for at in range(len(self.holders)) if not self._is_intact(at)]

    def displaced(self, holders: Sequence[int]) -> set[int]:
        """The ids of what these held, and hold no more."""
        before = {id(each) for at in holders for each in self._saved[at][-1]}
        return before - {id(each) for at in holders for each in self.holders[at].views[-1]}

    @contextmanager
    def preserved(self) -> Iterator[None]:
        """Afterwards, put back whatever the block has set."""
        try:
            yield
        finally:
            for at in self.changed():
                self.holders[at].write(*self._saved[at])

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """Afterwards, clear each `functools.cache` that the block has added to."""
        misses = {each: each.cache_info().misses for each in self.objects if type(each) is _CACHED}
        try:
            yield
        finally:
            for each in (x for x, count in misses.items() if x.cache_info().misses != count):
                each.cache_clear()

    def _is_intact(self, at: int) -> bool:
        pairs = zip(self.holders[at].views, self._saved[at], strict=True)
        return all(len(now) == len(was) and all(map(operator.is_, now, was)) for now, was in pairs)

    def _visit(self, path: str, value: Any) -> _Parts:
        """Outline the value, and give its parts."""
        kind = type(value)
        if kind in PLAIN or isinstance(value, np.generic):
            self._outline.append((path, (kind, repr(value) if kind is float else value)))
            return
        if isinstance(value, tuple | frozenset):  # Equal ones may or may not be one object.
            self._outline.append((path, (kind, len(value))))
            yield from ((joined_path(path, at), each) for at, each in enumerate(value))
            return
        if isinstance(value, ModuleType):  # Each function that names it may read more of it.
            self._outline.append((path, value))
            yield from self._mentioned_in(value, path)
            return
        number = self.numbers.setdefault(id(value), len(self.objects))
        if number < len(self.objects):
            self._names[number].append(path)
            self._outline.append((path, number))
            return
        self.objects.append(value)
        self._names.append([path])
        self._outline.append((path, self._identity(value)))
        yield from self._parts(path, value)

    def _identity(self, value: Any) -> object:
        if isinstance(value, np.ndarray | bytearray):
            self._arrays.append((value, _digest(value)))
            return self._arrays[-1][1]
        if isinstance(value, torch.Tensor):
            return torch.Tensor
        if isinstance(value, FunctionType):
            return value.__code__
        kind = type(value)
        is_opened = isinstance(value, dict | list | set | deque) or kind in _WRAPPERS
        return kind if is_opened or holds_data(kind) else (kind, id(value))

    def _parts(self, path: str, value: Any) -> _Parts:
        kind = type(value)
        if isinstance(value, torch.Tensor):
            yield from self._table(path, vars(value), partial(_refill, vars(value)))
            return
        if isinstance(value, dict):
            yield from self._table(path, value, partial(_refill, value))
        elif isinstance(value, list | set | deque):
            self._hold((value,), partial(_refill, value), path)
            yield from ((joined_path(path, at), each) for at, each in enumerate(value))
        elif isinstance(value, FunctionType):
            yield from self._read_by(value)
        elif isinstance(value, type):
            members = list(self._table(value.__name__, vars(value), partial(_reassign, value)))
            yield from members if _is_users(value) else ()
            yield from (("", base) for base in value.__bases__)
        for name in _WRAPPERS.get(kind, ()):
            yield path, getattr(value, name)
        if holds_data(kind):
            if (table := getattr(value, "__dict__", None)) is not None:
                yield from self._table(path, table, partial(_refill, table))
            for name in slots_of(kind):
                yield self._attribute(joined_path(path, name), value, name)
            yield "", kind

    def _hold(self, views: tuple[Collection[Any], ...], write: Any, path: str) -> None:
        self.holders.append(Holder(views, write))
        self._outline.append((path, len(views[0])))

    def _table(self, path: str, table: Mapping[Any, Any], write: Any) -> _Parts:
        self._hold((table.keys(), table.values()), write, path)
        for key, each in table.items():
            if type(key) not in PLAIN:
                yield path, key
                yield joined_path(path, type(key).__name__), each
            elif not str(key).startswith("__") or inspect.isroutine(each):
                yield (path if key in torch_private.MEMBER_TABLES else joined_path(path, key)), each

    def _variable(self, path: str, get: Any, put: Any, drop: Any) -> tuple[str, Any]:
        variable = _Variable(get)
        self._hold((variable,), lambda new: drop() if new[0] is UNSET else put(new[0]), path)
        return path, next(iter(variable))

    def _attribute(self, path: str, owner: object, name: str) -> tuple[str, Any]:
        access = getattr, object.__setattr__, object.__delattr__
        return self._variable(path, *(partial(each, owner, name) for each in access))

    def _entry(self, path: str, table: dict[str, Any], name: str) -> tuple[str, Any]:
        access = table.__getitem__, table.__setitem__, table.__delitem__
        return self._variable(path, *(partial(each, name) for each in access))

    def _read_by(self, function: FunctionType) -> _Parts:
        code = function.__code__
        cells: Sequence[CellType] = function.__closure__ or ()
        for name, cell in zip(code.co_freevars, cells, strict=True):
            yield self._attribute(name, cell, "cell_contents")
        if _is_users(function):
            variables, mentioned = _names_in(code)
            self._mentioned |= dict.fromkeys(mentioned)
            yield from (self._entry(name, function.__globals__, name) for name in variables)
            yield code.co_name, function.__defaults__
            yield code.co_name, function.__kwdefaults__

    def _mentioned_in(self, module: ModuleType, path: str) -> _Parts:
        table = vars(module)
        for name in self._mentioned if _is_users(module) else ():
            if name in table and (module, name) not in self._followed:
                self._followed.add((module, name))
                yield self._entry(joined_path(path, name), table, name)


def _refill(container: Any, *contents: list[Any]) -> None:
    container.clear()
    add = container.extend if isinstance(container, list | deque) else container.update
    add(dict(zip(*contents, strict=True)) if isinstance(container, dict) else contents[0])


def _reassign(kind: type, names: list[str], values: list[Any]) -> None:
    for name in vars(kind).keys() - names:
        delattr(kind, name)
    for name, value in zip(names, values, strict=True):
        if vars(kind).get(name, UNSET) is not value:
            setattr(kind, name, value)


def _is_users(definition: Any) -> bool:
    """Whether a function, class or Python module is the user's own, and not installed."""
    try:
        return not any(each in inspect.getfile(definition) for each in _LIBRARIES)
    except (OSError, TypeError):  # It is built in, or was typed at a prompt.
        return getattr(definition, "__module__", None) == "__main__"


@cache
def _names_in(code: CodeType) -> tuple[list[str], list[str]]:
    """The global names that the code uses, and all names, those of attributes too."""
    steps = dis.get_instructions(code)
    variables = [step.argval for step in steps if step.opname.endswith("_GLOBAL")]
    mentioned = list(code.co_names)
    for inner in (_names_in(each) for each in code.co_consts if isinstance(each, CodeType)):
        variables, mentioned = variables + inner[0], mentioned + inner[1]
    return list(dict.fromkeys(variables)), mentioned


def _digest(array: Any) -> object:
    values = np.asarray(array)
    return values.dtype, values.shape, xxhash.xxh3_128_digest(values.tobytes())


def _torch_settings() -> object:
    """Those that change what a model computes."""
    autocast = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu")
    return autocast, torch.get_default_dtype()
