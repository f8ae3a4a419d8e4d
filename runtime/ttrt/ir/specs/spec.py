"""What a spec can say about an op."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Any

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.types import Shape, TensorRef

Axes = frozenset[int]
"""The mesh axes along which devices hold different values."""


class Work(IntEnum):
    """How an op's result comes from its operands, from the least change to the most."""

    COPIES = auto()  # The same elements in the same places, perhaps stored another way.
    REORDERS = auto()  # Each element once, in another place.
    MOVES = auto()  # Elements chosen by position, with perhaps a constant between them.
    PICKS = auto()  # Elements chosen by their values.
    COMPUTES = auto()
    TESTS = auto()  # A truth value or a position, whatever the size of the operands.


class Domain(Enum):
    """The values for which a function is finite."""

    NONZERO = auto()
    POSITIVE = auto()
    UNIT = auto()  # From -1 to 1.


@dataclass(frozen=True)
class OpSpec:
    """All that is known of an op without values. Operands are named by their fields."""

    work: Work = Work.COMPUTES
    refusal: str | None = None
    """Why ttrt does not run it."""
    steers: bool = False
    """Whether the executor runs it by itself, with no formula."""
    is_opaque: bool = False
    """Whether it runs code that analyses do not see into."""
    tuning: tuple[str, ...] = ()
    """Fields, beyond those of every op, that only steer the hardware."""

    shape: Callable[[Op], Shape] | None = None
    """The first result's. An op whose result can outgrow its operands must have this rule."""
    check: Callable[[Op], None] | None = None
    """Raises if the op is ill-formed in some other way."""
    describes_next_op: bool = False
    """Whether its dtype fields are about the op that it prepares for, and not its own result."""
    index_results: tuple[int, ...] = ()
    """The results that are positions."""

    writes: tuple[str, ...] = ()
    """Operands that it updates in place."""
    frees: str | None = None
    returns_operand: Callable[[Op], bool] | None = None
    """Whether, on a card, its result is the buffer of its last operand."""
    varies: Callable[[Op, Axes], Axes] | None = None
    """The axes along which its results differ, given those of its operands. Default: the same."""
    splits_replicas: bool = False
    """Whether it takes a tensor that all devices hold alike, and gives each its part."""

    indexes: Mapping[str, Callable[[Op], int]] = field(default_factory=dict)
    """Operands that hold indices, each with the bound below which they are generated."""
    independent_indexes: bool = True
    """Whether any indices within their bounds will do, or they must also suit each other."""
    expert_mapping: str | None = None
    """The operand that places experts on devices."""
    condition: str | None = None
    """The operand that only chooses between the others."""
    weight: tuple[str, Callable[[Op], int]] | None = None
    """The operand that is a weight, and how many products each result element sums."""
    domains: Mapping[str, Domain] = field(default_factory=dict)
    keeps_positive: bool = False
    """Whether positive operands give a positive result, and others may not."""
    squares: bool = False
    """Whether its result cannot be negative when its operands are one and the same."""
    exponent: str | None = None
    """The field that holds the power to which it raises its first operand."""
    clamps: Callable[[Op], tuple[float, float]] | None = None
    """The range that it brings any value into."""
    constant: Callable[[Op], float] | None = None
    """The value of every element of its result."""
    elementwise: bool = False
    """Whether each element of its result comes from one element of each operand."""
    exact: bool = False
    """Whether it computes, and yet never rounds."""
    cancels: bool = False
    """Whether its tail is a difference from one, and so has few right digits."""
    discrete: bool = False
    """Whether a rounding error in an operand can flip the result, as in a comparison."""

    takes_host: bool = False
    """Whether ttnn accepts operands that are on the host."""

    @property
    def copies(self) -> bool:
        return self.work is Work.COPIES

    @property
    def moves_data(self) -> bool:
        """Whether it does no arithmetic, apart from a change of dtype."""
        return self.work <= Work.MOVES

    def result_shape(self, op: Op) -> Shape | None:
        try:
            return self.shape(op) if self.shape else None
        except (ArithmeticError, IndexError, ValueError, TypeError, AttributeError) as error:
            shapes = ", ".join(str(list(ref.shape)) for ref in op.operands)
            raise Error(f"its attributes do not fit its operands ({shapes})") from error

    def written(self, op: Op) -> tuple[TensorRef, ...]:
        return tuple(op.fields[name] for name in self.writes if op.fields.get(name))


SPECS: dict[str, OpSpec] = {}


def declare(*names: str, **facts: Any) -> None:
    """Give ops their spec, by their MLIR names. `facts` are fields of `OpSpec`."""
    assert SPECS.keys().isdisjoint(names), "an op is declared once"
    SPECS.update(dict.fromkeys(names, OpSpec(**facts)))


def like_first_operand(op: Op) -> Shape:
    return op.operands[0].shape


def changes_nothing(op: Op) -> bool:
    return len(op.operands) == len(op.results) == 1 and op.operands[0].type == op.results[0].type


def _cluster_axes(op: Op) -> Axes:
    axis = op.fields.get("cluster_axis")
    return frozenset((0, 1) if axis is None else (axis,))


def alike_in_cluster(op: Op, operands: Axes) -> Axes:
    return operands - _cluster_axes(op)


def differs_in_cluster(op: Op, operands: Axes) -> Axes:
    return operands | _cluster_axes(op)
