"""Loops and branches, which jax-tt-plugin adds to tt-mlir's ops. All devices take one path.

Only results leave a body or a branch: what it writes in place is its own copy.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat

from ttrt import limits
from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.executor.step import Run, Submission
from ttrt.ir.calls import Body, Loop
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ir.types import ceil_div
from ttrt.tensor.shards import Shards


def loop(op: Op, link: Loop, runs: dict[Body, Run], grid: Grid) -> Run:
    body, condition = runs[link.body], link.condition and runs[link.condition]
    cost = sum(callee.length for callee in link.callees)

    def bound(record: Record, values: Sequence[Shards]) -> int:
        index = record["input_index"]
        return int(record["constant"] if index is None else _scalar(values[index], grid))

    def passes(values: Sequence[Shards], submission: Submission) -> Iterator[None]:
        if condition:
            while _scalar(condition(values, submission)[0], grid):
                _spend(submission, cost)
                yield
            return
        initial, limit, step = (bound(op[name], values) for name in ("initial", "limit", "step"))
        if initial < limit:
            if step < 1:
                raise Error(f"a step of {step} never gets from {initial} to {limit}")
            count = ceil_div(limit - initial, step)
            _spend(submission, cost * count)
            yield from repeat(None, count)

    def run(operands: Sequence[Shards], submission: Submission) -> list[Shards]:
        values = list(operands)
        for _ in passes(values, submission):
            for index, value in zip(link.state, body(values, submission), strict=False):
                values[index] = value
        return [values[index] for index in link.state]

    return run


def branch(op: Op, branches: Sequence[Run], grid: Grid) -> Run:
    """As in StableHLO, an index that is out of range takes the last branch."""

    def run(operands: Sequence[Shards], submission: Submission) -> list[Shards]:
        number = _scalar(operands[0], grid)
        chosen = branches[int(number) if 0 <= number < len(branches) else -1]
        return chosen(operands[1:], submission)[: len(op.results)]

    return run


def _scalar(value: Shards, grid: Grid) -> float:
    numbers = {shard.item() for shard in grid.everywhere(value)}
    if len(numbers) > 1:
        raise Error(f"its devices would take different paths, from the values {sorted(numbers)}")
    return numbers.pop()


def _spend(submission: Submission, ops: int) -> None:
    submission.looped_ops += ops
    if submission.looped_ops > limits.OPS:
        raise Error(f"its loops run past the limit of {limits.OPS:,} ops")
