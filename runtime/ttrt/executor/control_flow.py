"""Loops and branches, which jax-tt-plugin adds to tt-mlir's ops. All devices take one path.

Only results leave a body or a branch: what it writes in place is its own copy.
"""

from collections.abc import Iterator, Sequence
from itertools import repeat

from ttrt import limits
from ttrt.device.grid import Grid
from ttrt.errors import Error
from ttrt.executor.plan import Plan, Submission
from ttrt.formats.flatbuffers.schema import Record
from ttrt.ir.program import Op
from ttrt.ir.types import ceil_div
from ttrt.ir.verify import require_same_types
from ttrt.ops.binding import Compute
from ttrt.tensor.shards import Shards


def loop(op: Op, grid: Grid, body: Plan, condition: Plan | None = None) -> Compute:
    """Each pass takes all the operands, and its outputs replace those at `output_indices`."""
    state = op.fields["output_indices"] or []
    if any(index >= min(op["state_count"], len(op.operands)) for index in state):
        raise Error(f"its output_indices, {state}, are not all within its state")
    plans = [body, condition] if condition else [body]
    for plan in plans:
        require_same_types(op.operands, plan.program.inputs, f"inputs of {plan.program}")
    require_same_types(op.results, body.program.outputs, f"outputs of {body.program}")
    require_same_types(op.results, [op.operands[index] for index in state], "values of its state")
    cost = sum(plan.length for plan in plans)

    def bound(record: Record, values: Sequence[Shards]) -> int:
        index = record["input_index"]
        return int(record["constant"] if index is None else _scalar(values[index], grid))

    def passes(values: Sequence[Shards], submission: Submission) -> Iterator[None]:
        if condition:
            while _scalar(condition.run(values, submission)[0], grid):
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

    def run(submission: Submission, *operands: Shards) -> list[Shards]:
        values = list(operands)
        for _ in passes(values, submission):
            for index, value in zip(state, body.run(values, submission), strict=False):
                values[index] = value
        return [values[index] for index in state]

    return run


def branch(op: Op, grid: Grid, branches: Sequence[Plan]) -> Compute:
    """As in StableHLO, an index that is out of range takes the last branch."""
    if not branches or not op.fields["index"]:
        raise Error("it needs an index and at least one branch")
    for program in (plan.program for plan in branches):
        require_same_types(op.operands[1:], program.inputs, f"inputs of {program}")
        require_same_types(op.results, program.outputs, f"outputs of {program}")

    def run(submission: Submission, index: Shards, *operands: Shards) -> list[Shards]:
        number = _scalar(index, grid)
        chosen = branches[int(number) if 0 <= number < len(branches) else -1]
        return chosen.run(operands, submission)[: len(op.results)]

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
