"""What the passes rewrite: calls and loops over views. Each storage is filled once."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from ttrt.ir.types import Shape


@dataclass(eq=False)
class Storage:
    """The storage of a tensor that is given to the work, or that a part of it makes."""

    shape: Shape
    strides: Shape
    dtype: torch.dtype
    is_reordered: bool = False
    """Whether it is a weight in oneDNN's own layout, of which the strides say nothing."""

    @property
    def whole(self) -> "View":
        return View(self, self.shape, self.strides)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class View(NamedTuple):
    storage: Storage
    shape: Shape
    strides: Shape
    offset: int = 0
    """In elements, from the first of the storage's own tensor."""

    @property
    def dtype(self) -> torch.dtype:
        return self.storage.dtype

    @property
    def axes(self) -> list[int]:
        """Those that are longer than one, from the outermost in memory to the innermost."""
        longer = (axis for axis, size in enumerate(self.shape) if size > 1)
        return sorted(longer, key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        """Whether it has each element of the storage once, with no gap between them."""
        span = 1
        for axis in reversed(self.axes):
            if self.strides[axis] != span:
                return False
            span *= self.shape[axis]
        return span == math.prod(self.storage.shape)

    def narrow(self, axis: int, start: int, length: int) -> "View":
        shape = (*self.shape[:axis], length, *self.shape[axis + 1 :])
        return self._replace(shape=shape, offset=self.offset + start * self.strides[axis])

    def expand(self, shape: Shape) -> "View":
        own = (step * (size > 1) for size, step in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + (*own,))


class Apply(NamedTuple):
    """An elementwise function, whose result is rounded to `dtype`."""

    name: str
    operands: tuple["Term", ...]
    dtype: torch.dtype


Term = View | Apply | float


class Elementwise(NamedTuple):
    """A loop. The views in `term` have the shape of `result`."""

    result: View
    term: Term

    @property
    def operands(self) -> list[View]:
        return [part for part in parts(self.term) if isinstance(part, View)]

    def over(self, change: Callable[[View], View]) -> "Elementwise":
        return Elementwise(change(self.result), substituted(self.term, change))


class TorchCall(NamedTuple):
    result: View
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    takes_out: bool

    @property
    def operands(self) -> list[View]:
        return [argument for argument in self.arguments if isinstance(argument, View)]

    def over(self, change: Callable[[View], View]) -> "TorchCall":
        arguments = (change(each) if isinstance(each, View) else each for each in self.arguments)
        return self._replace(result=change(self.result), arguments=tuple(arguments))


Computation = Elementwise | TorchCall
"""A piece of work."""


def parts(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands if isinstance(term, Apply) else ():
        yield from parts(operand)


def substituted(term: Term, change: Callable[[View], Term]) -> Term:
    if isinstance(term, Apply):
        return term._replace(operands=tuple(substituted(each, change) for each in term.operands))
    return change(term) if isinstance(term, View) else term


def count_reads(works: Iterable[Computation], outputs: Iterable[View]) -> Counter[Storage]:
    views = [*outputs, *(operand for work in works for operand in work.operands)]
    return Counter(view.storage for view in views)


def is_placeable(work: Computation) -> bool:
    """Whether it can be told where to put its result."""
    return isinstance(work, Elementwise) or work.takes_out
