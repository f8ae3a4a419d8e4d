"""How far one tensor is from another, taken as a whole."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ttrt.tensor.shards import Shard

_Array = np.ndarray[Any, Any]
_SAFE = 1e14  # Within this factor of 1, squares can be summed in float32.


@dataclass(frozen=True)
class Element:
    position: tuple[int, ...]
    actual: float
    expected: float

    @classmethod
    def at(cls, index: int, actual: Shard, expected: Shard) -> "Element":
        position = tuple(map(int, np.unravel_index(index, expected.shape)))
        return cls(position, actual[position].item(), expected[position].item())

    def __str__(self) -> str:
        return f"{list(self.position)} is {self.actual:.9g}, expected {self.expected:.9g}"


@dataclass(frozen=True)
class Metrics:
    """NaN and Inf are equal where both sides have the same, and otherwise infinitely far."""

    pcc: float = 1.0
    """Pearson correlation. Where a side is constant it is 1 for equal tensors and 0 for others."""
    correlates: bool = False
    """Whether both sides vary, so that `pcc` means something."""
    rms: float = 0.0
    """The RMS error, as a share of the RMS value."""
    max_abs: float = 0.0
    max_rel: float = 0.0
    """Over the elements whose expected value is not zero."""
    scale: float = 0.0
    """The largest finite expected magnitude."""
    excess: float = 0.0
    """The largest error beyond `rtol * |expected|`: the `atol` that would pass."""
    differing: int = 0
    worst: Element | None = None

    @property
    def error(self) -> float:
        """The largest error, as a share of the largest expected magnitude."""
        return _share(self.max_abs, self.scale)


@np.errstate(all="ignore")
def measure(actual: Shard, expected: Shard, rtol: float = 0.0) -> Metrics:
    """Compare two tensors of one shape."""
    if not expected.numel():
        return Metrics()
    ours, theirs = _flat(actual), _flat(expected)
    errors, sizes = ours - theirs, abs(theirs)  # Later steps work in these, as new pages are slow.
    max_abs, scale = float(np.abs(errors, errors).max()), float(sizes.max())
    if not (max_abs < _SAFE and 1 / _SAFE < scale < _SAFE):
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        finite = np.isfinite(ours) & np.isfinite(theirs)
        alike = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        ours, theirs = np.where(finite, ours, 0), np.where(finite, theirs, 0)
        errors, sizes = np.where(finite | alike, abs(ours - theirs), np.inf), abs(theirs)
        max_abs, scale = float(errors.max()), float(sizes.max())
    if not max_abs:
        return Metrics(correlates=bool(theirs.min() < theirs.max()), scale=scale)
    beyond = errors - np.float64(rtol) * sizes if rtol else errors
    excess = max(float(beyond[worst := int(beyond.argmax())]), 0)
    element = Element.at(worst if excess else int(errors.argmax()), actual, expected)
    rms, differing = _share(_length(errors), _length(sizes)), np.count_nonzero(errors != 0)
    sizes[sizes == 0] = np.inf
    max_rel = float(np.fmax.reduce(np.divide(errors, sizes, sizes), initial=0))
    pcc = _correlation(np.subtract(ours, ours[0], errors), np.subtract(theirs, theirs[0], sizes))
    figures = rms, max_abs, max_rel, scale, excess, int(differing)
    return Metrics(pcc or 0.0, pcc is not None, *figures, element)


def _flat(values: Shard) -> _Array:
    """In float32 where that is exact, and otherwise in float64."""
    is_narrow = values.is_floating_point() and values.dtype is not torch.float64
    return (values.float() if is_narrow else values.double()).contiguous().numpy().reshape(-1)


def _length(values: _Array) -> float:
    """In torch, since numpy's own threads would spin and slow torch's."""
    shared = torch.from_numpy(values)
    return math.sqrt(shared @ shared)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else math.inf if part else 0.0


def _correlation(x: _Array, y: _Array) -> float | None:
    """From the distance between the two, which keeps its digits where they nearly agree.

    Each starts at zero, so that a constant is exactly zero. Both are overwritten.
    """
    x -= x.mean()
    y -= y.mean()
    first, second = _length(x), _length(y)
    if not 0 < first * second < math.inf:
        return None
    apart = _length(np.subtract(x, y, x)) ** 2 - (first - second) ** 2
    return min(max(1 - apart / (2 * first * second), -1.0), 1.0)


def top1_agreement(actual: Shard, expected: Shard) -> tuple[int, int] | None:
    """For logits: in how many rows both sides put the same column first, and of how many."""
    classes = expected.shape[-1] if expected.dim() and expected.numel() else 0
    # Hidden sizes are multiples of 128, and smaller than vocabularies.
    if classes < 1000 or (classes % 128 == 0 and classes < 20_000):
        return None
    ours, theirs = (_flat(side).reshape(-1, classes) for side in (actual, expected))
    rows = np.arange(len(ours))

    def prefers(side: _Array, other: _Array) -> Any:
        """A tie will do, but a constant row would tie with any choice."""
        return (side[rows, other.argmax(1)] == side.max(1)) & (side.max(1) > side.min(1))

    same = (ours.argmax(1) == theirs.argmax(1)) | prefers(ours, theirs) | prefers(theirs, ours)
    return int(same.sum()), len(rows)
