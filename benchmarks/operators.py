"""Does each of PyTorch's operators compute what eager does, on PyTorch's own OpInfo samples?

Usage: python -m benchmarks.operators [--route xla] [--samples N] [--seed N] [NAME ...]
"""

import argparse
import enum
import gc
import itertools
import random
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, SampleInput, UnaryUfuncInfo
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

import ttrt
from benchmarks.translated import in_xla

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "int64": torch.int64}
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 2e-2}
"""Of an element's size plus the median size of the elements."""
_FLOAT_EDGES = [0.0, 1e-30, 1e-4, 0.5, 1, 1.5, 2, 3, 20, 100, 1e4, 1e30, torch.inf]
_INTEGER_EDGES = [1, 2, 3, 7, 31, 32, 257, 40_000, 2**24 + 1, 2**30 + 1]
# Which of several equal elements they point at is not defined.
_ANY_PLACE = ("kthvalue", "median", "mode", "nanmedian", "topk")
_MAX_SAMPLES = 200


class Verdict(enum.IntEnum):
    """An operator has the worst verdict of its samples."""

    OUT_OF_SCOPE = 0
    RIGHT = 1
    REFUSED = 2
    CRASHED = 3
    WRONG = 4


class Trial(NamedTuple):
    verdict: Verdict
    detail: str = ""


class _Scope(TorchDispatchMode):
    """Notes whether an eager run is random, complex, or has a shape that depends on values."""

    is_inside = True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        name, kwargs = op.name().removeprefix("aten::"), kwargs or {}
        if torch.Tag.nondeterministic_seeded in op.tags and "attention" not in name:
            self.is_inside = False
        if name == "index.Tensor":
            self.is_inside &= all(x is None or x.dtype != torch.bool for x in args[1])
        elif torch.Tag.dynamic_output_shape in op.tags and not kwargs.get("output_size"):
            self.is_inside = False
        results = op(*args, **kwargs)
        self.is_inside &= all(map(_is_plain, _tensors(results)))
        return results


def _tensors(tree) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_complex()


def trial(info, sample: SampleInput, compile) -> Trial:
    leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))

    def function(*tensors):
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        first, args, kwargs = pytree.tree_unflatten(filled, structure)
        # The copies make a result that is its operand into something to compute.
        return [each.clone() for each in _tensors(info.op(first, *args, **kwargs))]

    if "empty" in info.name or not all(map(_is_plain, _tensors(leaves))):
        return Trial(Verdict.OUT_OF_SCOPE)
    tensors = [each.detach().clone() for each in _tensors(leaves)] or [torch.zeros(1)]
    try:
        with _Scope() as scope:
            expected = function(*map(torch.clone, tensors))
    except Exception:
        return Trial(Verdict.OUT_OF_SCOPE)
    if not (scope.is_inside and expected):
        return Trial(Verdict.OUT_OF_SCOPE)
    try:
        model = compile(function, *tensors)
        found = model(*tensors)
    except ttrt.Error as error:
        return Trial(Verdict.REFUSED, str(error))
    except Exception as error:
        return Trial(Verdict.CRASHED, repr(error))
    if info.name in _ANY_PLACE and len(found) == 2 and _point_at(tensors[0], *found):
        found, expected = found[:1], expected[:1]
    for at, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        difference = _difference(ours, theirs, _rounds_to_bfloat16(model))
        if difference and ours.dtype == theirs.dtype == torch.bfloat16:
            # Some of eager's kernels round at each step, and are the less exact of the two.
            wide = [each.float() if each.is_floating_point() else each for each in tensors]
            difference = _difference(ours, function(*wide)[at].bfloat16()) and difference
        if difference:
            return Trial(Verdict.WRONG, difference)
    return Trial(Verdict.RIGHT)


def _point_at(x: torch.Tensor, values: torch.Tensor, places: torch.Tensor) -> bool:
    for dim in range(x.ndim):
        index = places if places.ndim == x.ndim else places.unsqueeze(dim)
        if all(
            a == b for at, (a, b) in enumerate(zip(index.shape, x.shape, strict=True)) if at != dim
        ):
            inside = index.clamp(0, x.shape[dim] - 1)
            if not _difference(x.gather(dim, inside).view_as(values), values):
                return inside.equal(index)
    return False


def _rounds_to_bfloat16(model) -> bool:
    """A card has these ops only in bfloat16, so the compiler converts their operands."""
    ops = model.binary.programs[0].ops if hasattr(model, "binary") else ()
    return any(op.name in ("conv3d", "max_pool2d") for op in ops)


def _difference(ours: torch.Tensor, theirs: torch.Tensor, is_rounded: bool = False) -> str:
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
    dtype = torch.bfloat16 if is_rounded and ours.is_floating_point() else ours.dtype
    tolerance, ours, theirs = TOLERANCES.get(dtype, 0), ours.double(), theirs.double()
    sizes = theirs[theirs.isfinite()].abs()
    typical = max(float(sizes.median()), 0.1) if sizes.numel() else 0
    wrong = ~torch.isclose(ours, theirs, tolerance, tolerance * typical, equal_nan=True).flatten()
    places = wrong.nonzero()[:4, 0].tolist()
    return "; ".join(f"[{at}] {ours.ravel()[at]:.9g} for {theirs.ravel()[at]:.9g}" for at in places)


def samples(info, dtype: torch.dtype, seed: int) -> list[SampleInput]:
    """All of an operator's samples, with values and in an order that the seed decides."""
    torch.manual_seed(seed)
    made = info.sample_inputs("cpu", dtype, set_seed=False)
    found = list(itertools.islice(made, _MAX_SAMPLES))
    random.Random(f"{seed} {info.full_name} {dtype}").shuffle(found)
    return found


def edges(info, dtype: torch.dtype, seed: int) -> list[SampleInput]:
    """For an elementwise operator, one sample of extreme operands, with both signs."""
    sizes, more = (_FLOAT_EDGES, [torch.nan]) if dtype.is_floating_point else (_INTEGER_EDGES, [])
    values = torch.tensor([*sizes, *(-each for each in sizes), *more], dtype=dtype)
    if (
        isinstance(info, BinaryUfuncInfo) and "polynomial" not in info.name
    ):  # Its degree is a count.
        return [SampleInput(*map(torch.clone, torch.meshgrid(values, values, indexing="ij")))]
    if isinstance(info, UnaryUfuncInfo):
        return [
            SampleInput(values, args=x.args, kwargs=x.kwargs)
            for x in samples(info, dtype, seed)[:1]
        ]
    return []


def trials(info, dtype, compile, count=1, seed=0, make=samples) -> Iterator[Trial]:
    """Of the first `count` samples that are in scope."""
    if dtype not in info.supported_dtypes("cpu"):
        return
    with warnings.catch_warnings(action="ignore"):
        tried = ((trial(info, each, compile), each) for each in make(info, dtype, seed))
        for found, sample in itertools.islice((x for x in tried if x[0].verdict), count):
            yield found._replace(detail=f"{found.detail} <- {sample.summary()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="operators, as OpInfo names them")
    parser.add_argument("--route", choices=("compiler", "xla"), default="compiler")
    parser.add_argument("--dtype", choices=DTYPES, action="append")
    parser.add_argument("--samples", type=int, default=2, help="at most, of an operator and dtype")
    parser.add_argument("--share", type=float, default=1, help="of the operators, drawn at random")
    parser.add_argument("--edges", action="store_true", help="extreme operands, not the samples")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    compile = ttrt.compile if options.route == "compiler" else in_xla
    infos = [each for each in op_db if each.full_name in options.names or not options.names]
    gc.freeze()  # OpInfo is a great many objects.
    rows = []
    for name in options.dtype or DTYPES:
        operators, tried = Counter(), 0
        drawn = random.Random(f"{options.seed} {name}")
        for info in (each for each in infos if drawn.random() < options.share):
            make = edges if options.edges else samples
            found = list(trials(info, DTYPES[name], compile, options.samples, options.seed, make))
            worst = max(found, default=Trial(Verdict.OUT_OF_SCOPE))
            operators[worst.verdict] += 1
            tried += len(found)
            if worst.verdict > Verdict.RIGHT:
                print(worst.verdict.name, info.full_name, name, worst.detail[:600], flush=True)
        counts = [operators[each] for each in Verdict if each]
        share = f"{counts[0] / max(sum(counts), 1):.1%}"
        rows.append(f"| {' | '.join(map(str, [name, tried, sum(counts), *counts, share]))} |")
    print("\n| Dtype | Samples | Operators | Right | Refused | Crashed | Wrong | Run |")
    print("|---" * 8 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
