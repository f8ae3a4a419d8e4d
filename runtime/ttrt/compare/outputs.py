"""Check a program's outputs against expected ones, device by device."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ttrt.compare.limits import Limits
from ttrt.compare.verdict import Verdict, judge, narrowest, rounded_up
from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike
from ttrt.formats.tensors.files import in_order, numbered, write_safetensors
from ttrt.formats.tensors.reading import read_tensors
from ttrt.ir.program import Binary, Program
from ttrt.ir.types import DType
from ttrt.tensor.shards import Shard, Shards, once_each, spread
from ttrt.tensor.tensor import Tensor


@dataclass(frozen=True)
class OutputCheck:
    index: int
    verdicts: list[Verdict]
    """One for each device."""

    @property
    def passed(self) -> bool:
        return all(self.verdicts)

    @property
    def device(self) -> int:
        """The device that is furthest off, among those that fail if any does."""
        ranks = [(not verdict.passed, verdict.metrics.error) for verdict in self.verdicts]
        return ranks.index(max(ranks))

    def __str__(self) -> str:
        failing = [str(device) for device, verdict in enumerate(self.verdicts) if not verdict]
        others = f" (devices {', '.join(failing)} fail)" if len(failing) > 1 else ""
        where = f", device {self.device}{others}" if failing else ""
        worst = self.verdicts[self.device]
        # An atol replaces the tolerance on all devices, and one with larger values may need more.
        needed = max(verdict.metrics.excess for verdict in self.verdicts)
        more = ""
        if not worst and not worst.integers and worst.metrics.excess < needed < math.inf:
            more = f"; the other devices need --atol {rounded_up(needed)}"
        return f"output {self.index}{where}: {worst}{more}"


def block_precision(binary: Binary) -> DType:
    """A block float anywhere in a binary limits its outputs, whatever dtype those have."""
    programs = binary.programs
    refs = [ref for p in programs for ref in chain(p.inputs, *(op.results for op in p.ops))]
    return narrowest(*(dtype for dtype in {ref.dtype for ref in refs} if dtype.is_block_float))


def check_values(
    outputs: Sequence[Tensor], expected: Sequence[Shards], limits: Limits, precision: DType
) -> list[OutputCheck]:
    if not outputs:
        raise Error("the program has no outputs, so nothing was compared")
    return [
        _check(index, output, wanted, limits, narrowest(precision, output.dtype))
        for index, (output, wanted) in enumerate(zip(outputs, expected, strict=True))
    ]


def _check(
    index: int, output: Tensor, expected: Shards, limits: Limits, dtype: DType
) -> OutputCheck:
    def judge_one(actual: Shard, wanted: Shard) -> Verdict:
        return judge(actual, wanted, limits, dtype)

    shards = output.contents.shards()
    with located(f"output {index}"):
        pairs = list(zip(shards, spread(expected, len(shards)), strict=True))
        return OutputCheck(index, once_each(judge_one, pairs))


def read_expected(path: PathLike, program: Program) -> tuple[list[Shards], Limits]:
    """The expected outputs in a file, and the tolerance that it states."""
    tensors, metadata = read_tensors(Path(path), "output")
    with located(path):
        values = in_order(tensors, "output", program.outputs, math.prod(program.mesh_shape))
        stated = metadata.get("tolerance")
        try:
            return values, Limits(tolerance=None if stated is None else float(stated))
        except ValueError:
            raise Error(f"its tolerance, {abridged(repr(stated))}, is not a number") from None


def save_outputs(
    path: PathLike, outputs: Sequence[Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write `output_<i>` where all devices agree, and `output_<i>.device_<d>` otherwise."""
    write_safetensors(
        path, numbered("output", [output.contents.shards() for output in outputs]), metadata
    )
