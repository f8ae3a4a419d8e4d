"""What each tensor is to the model: a weight, a cache or an activation, and under which name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ttrt.card.account import Purpose
from ttrt.ir.locations import source_line
from ttrt.ir.ports import input_ports
from ttrt.ir.program import Op, Program
from ttrt.ir.specs import spec_of

_STATED = {"parameter": Purpose.WEIGHTS, "constant": Purpose.WEIGHTS, "kv_cache": Purpose.CACHES}
_MOST_NAMES = 8
_OF_WEIGHTS = (Purpose.WEIGHTS, Purpose.PREPARED)


@dataclass(eq=False)
class Label:
    """An input shares one with its plain copies, so that a later use can tell what it is."""

    kind: Purpose
    names: tuple[str, ...] = ()
    """Of the inputs that it is, or is made from."""
    op: Op | None = None
    role: str = ""
    """Within its op, if it is a temporary."""
    is_resident: bool = False
    """Whether the device also holds what it is made from."""
    is_guessed: bool = False

    def __str__(self) -> str:
        if len(self.names) > _MOST_NAMES:  # Host code may prepare all weights in one call.
            return f"made from {len(self.names):,} weights"
        if self.names:
            return self.names[0] + (f" and {len(self.names) - 1} more" if self.names[1:] else "")
        assert self.op is not None
        line = source_line(self.op.location)
        return f"{self.role or 'result'} of {self.op.name}" + (f" at {line}" if line else "")

    def is_used_as(self, kind: Purpose) -> None:
        if self.is_guessed:
            self.kind = kind


def of_inputs(program: Program, kinds: Mapping[int, str]) -> list[Label]:
    """Where neither the caller nor the binary says what an input is, its uses will."""
    stated = dict(enumerate(program.input_kinds))
    labels = []
    for port in input_ports(program):
        kind = kinds.get(port.index) or _STATED.get(stated.get(port.index) or "")
        label = Label(Purpose(kind or Purpose.ACTIVATIONS), (port.name or port.key,))
        label.is_resident, label.is_guessed = port.type.on_device, not kind
        labels.append(label)
    return labels


def of_results(op: Op, operands: Sequence[Label], *, is_cached: bool) -> Label:
    """`is_cached` says that the op is in a function whose results are kept between runs."""
    if is_cached or (operands and all(each.kind in _OF_WEIGHTS for each in operands)):
        names = tuple(dict.fromkeys(name for each in operands for name in each.names))
        is_second = any(each.is_resident for each in operands)
        kind = Purpose.PREPARED if is_second else Purpose.WEIGHTS
        return Label(kind, names, op, is_resident=is_second)
    if len(operands) == 1 and spec_of(op).copies:
        return operands[0]
    for ref, label in zip(op.operands, operands, strict=True):
        if label.kind is Purpose.CACHES and ref.shape == op.results[0].shape:
            return label  # A cache that is updated by a copy.
    return Label(Purpose.ACTIVATIONS, op=op)
