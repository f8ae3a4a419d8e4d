"""What a rule is, and where it adds its ops.

A rule takes a TTIR op's operands in order and its attributes by name, so an attribute that it does
not know is an error.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ttrt.builder import Builder
from ttrt.ir.types import DType, TensorRef, TensorType


@dataclass
class Site:
    """One TTIR op, with the declared types of its results."""

    builder: Builder
    types: list[TensorType]
    location: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.types[0].shape

    def op(
        self,
        name: str,
        *operands: TensorRef | None,
        out: Iterable[int] | None = None,
        dtype: DType | None = None,
        **fields: Any,
    ) -> TensorRef:
        """Add a TTNN op. Its result has the declared type, unless `out` or `dtype` differ."""
        type = TensorType(self.shape if out is None else tuple(out), dtype or self.types[0].dtype)
        return self.builder.op(name, *operands, out=type, location=self.location, **fields)

    def add(self, name: str, *operands: TensorRef | None, **fields: Any) -> Sequence[TensorRef]:
        """Add a TTNN op that gives all the declared results."""
        return self.builder.add(name, *operands, out=self.types, location=self.location, **fields)

    def full(self, value: float) -> TensorRef:
        return self.op("full", shape=list(self.shape), fill_value=value)

    def reshape(self, input: TensorRef, shape: Iterable[int]) -> TensorRef:
        sizes = list(shape)
        return self.op("reshape", input, shape=sizes, out=sizes, dtype=input.dtype)

    def permute(self, input: TensorRef, order: Sequence[int]) -> TensorRef:
        sizes = [input.shape[dim] for dim in order]
        return self.op("permute", input, permutation=list(order), out=sizes, dtype=input.dtype)

    def broadcast(self, input: TensorRef) -> TensorRef:
        sizes = (1,) * (len(self.shape) - len(input.shape)) + input.shape
        times = [whole if size == 1 else 1 for size, whole in zip(sizes, self.shape, strict=True)]
        return self.op("repeat", self.reshape(input, sizes), repeat_dims=times)


Rule = Callable[..., TensorRef | Sequence[TensorRef]]
RULES: dict[str, Rule] = {}
_R = TypeVar("_R", bound=Rule)


def lowers(*names: str) -> Callable[[_R], _R]:
    def register(rule: _R) -> _R:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register
