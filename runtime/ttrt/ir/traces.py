"""The order in which the ops of a program with trace captures take effect.

On a card, a trace saves the cost of dispatch by replaying commands on fixed buffers. A plan has
that saving already, so here the recorded ops simply run where their trace is executed.
"""

from collections.abc import Sequence

from ttrt.errors import Error, UnsupportedError
from ttrt.ir.program import Op, Program
from ttrt.ir.types import TensorRef
from ttrt.ir.verify import verify_order

_TRACE_OPS = ("begin_trace_capture", "end_trace_capture", "execute_trace")

Schedule = tuple[Sequence[Op], Sequence[TensorRef]]
"""The ops to run, and the tensors that then hold the program's outputs."""


def schedule(program: Program) -> Schedule:
    if not any(op.name in _TRACE_OPS for op in program.ops):
        return program.ops, program.outputs
    recordings: dict[int, list[Op]] = {}
    ops: list[Op] = []
    window: list[Op] | None = None
    for op in program.ops:
        if op.name == "begin_trace_capture" and window is None and op.results:
            window = recordings[op.results[0].id] = []
            ops.append(op)
        elif op.name == "end_trace_capture" and window is not None:
            window = None
            ops.append(op)
        elif op.name == "execute_trace" and window is None:
            if op["trace_id"].id not in recordings:
                raise Error(f"{op}: its trace runs only through capture_or_execute_trace")
            ops += [*recordings[op["trace_id"].id], op]
        elif op.name in _TRACE_OPS:
            raise Error(f"{op}: trace captures must begin, then end, and cannot nest")
        else:
            (ops if window is None else window).append(op)
    if window is not None:
        raise Error(f"{program}: a trace capture never ends")
    scheduled = _without_warm_up(ops, recordings, program.outputs)
    verify_order(program, *scheduled)
    return scheduled


def _without_warm_up(
    ops: list[Op], recordings: dict[int, list[Op]], outputs: Sequence[TensorRef]
) -> Schedule:
    """Drop the call that only fills a card's kernel cache. It would apply in-place ops twice."""
    recorded = {op for window in recordings.values() for op in window}
    calls = {
        (op["program_id"], op.operands): op for op in ops if op in recorded and op.name == "call"
    }
    read = {ref for op in ops if op.name != "deallocate" for ref in op.operands}
    kept = []
    dropped: dict[TensorRef, TensorRef] = {}  # Each with the same result of the recorded call.
    for op in ops:
        twin = calls.get((op["program_id"], op.operands)) if op.name == "call" else None
        if twin and op not in recorded and read.isdisjoint(op.results):
            dropped.update(zip(op.results, twin.results, strict=True))
        elif op.name != "deallocate" or op["input"] not in dropped:
            kept.append(op)
    # The earliest compilers return the results of the warm-up.
    return kept, [dropped.get(ref, ref) for ref in outputs]


def require_plain_replay(program: Program) -> None:
    names = [op.name for op in program.ops if op.name not in ("get_device", "deallocate")]
    if names != ["execute_trace"]:
        raise UnsupportedError(f"{program} does more than execute its trace once")
