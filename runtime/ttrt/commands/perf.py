"""`ttrt perf`: the host's time for each op. It says nothing about a chip's."""

import csv
import io
import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ttrt.commands.console import Console
from ttrt.commands.options import PerfOptions
from ttrt.commands.run import binaries_to_run, run_binary
from ttrt.commands.session import CommandResult, Session
from ttrt.device.transport import Transport
from ttrt.errors import Error, printable
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.ir.program import Op, Program
from ttrt.ir.specs import spec_of

_FILTERS = {"const_eval": "const_eval", "input_layout_conversion": "input_layout_conversions"}
_COLUMNS = (
    *("OP CODE", "HOST DURATION [ns]", "DEVICE FW DURATION [ns]", "DEVICE KERNEL DURATION [ns]"),
    *("LOC", "CONST_EVAL_OP", "INPUT_LAYOUT_CONVERSION_OP", "PROGRAM_METADATA"),
    *("GLOBAL CALL COUNT", "CORE COUNT", "OUTPUT_0_MEMORY"),
)
_TABLE_ROWS = 15


@dataclass
class _Span:
    op: Op
    program: Program  # The one that was submitted.
    loop: int
    kinds: set[str]  # Those of _FILTERS that it belongs to.
    start: int = 0
    duration: int = 0


class _Stopwatch(Hook):
    def __init__(self) -> None:
        self.spans: list[_Span] = []
        self.loops: Counter[Program] = Counter()  # How many of each program's have finished.
        self._open: list[_Span] = []

    def after_program(self, frame: Frame) -> None:
        if not self._open:
            self.loops[frame.program] += 1

    def before_op(self, event: OpEvent) -> None:
        op, kinds = event.op, set()
        if any(span.op.name == "load_cached" for span in self._open):
            kinds.add("const_eval")
        if not self._open and _lays_out_input(op, event.frame.program):
            kinds.add("input_layout_conversion")
        program = self._open[0].program if self._open else event.frame.program
        self._open.append(_Span(op, program, self.loops[program], kinds))
        self.spans.append(self._open[-1])
        self._open[-1].start = time.perf_counter_ns()

    def after_op(self, event: OpEvent) -> None:
        end, span = time.perf_counter_ns(), self._open.pop()
        span.duration = end - span.start


def _lays_out_input(op: Op, program: Program) -> bool:
    if not (spec_of(op).copies and op.operands and op.results):
        return False
    before, after = op.operands[0].type, op.results[0].type
    moved = (before.layout, before.memory) != (after.layout, after.memory)
    return moved and op.operands[0] in program.inputs


def perf(options: PerfOptions, console: Console) -> CommandResult:
    filters = [name.strip() for name in options.filter.split(",") if name.strip()]
    if unknown := set(filters) - _FILTERS.keys():
        raise Error(f"--filter has no {min(unknown)}; choose from {', '.join(_FILTERS)}")
    options = replace(options, save_artifacts=True)
    session = Session("perf", options, console)
    for path in binaries_to_run(session, options):
        stopwatch = _Stopwatch()
        run_binary(path, session, options, Transport(), [stopwatch])
        if stopwatch.loops:
            _print_tables(stopwatch, console)
            _save(path, stopwatch.spans, filters, session)
    return session.finish("run")


def _leaves(spans: Sequence[_Span]) -> list[_Span]:
    """The time of a call is that of its ops, so it is left out."""
    return [span for span in spans if not span.op.callees]


def _print_tables(stopwatch: _Stopwatch, console: Console) -> None:
    for program, loops in stopwatch.loops.items():
        last = [s for s in _leaves(stopwatch.spans) if (s.program, s.loop) == (program, loops - 1)]
        totals: Counter[str] = Counter()
        for span in last:
            totals[span.op.name] += span.duration
        counts = Counter(span.op.name for span in last)
        console.say(f"  host time in the last loop of {program}; it does not predict a chip's:")
        rows = [
            (name, counts[name], f"{total / 1e6:.3f}", f"{total / (totals.total() or 1):.1%}")
            for name, total in totals.most_common(_TABLE_ROWS)
        ]
        console.table(("op", "count", "host ms", "share"), rows)


def _save(binary: Path, spans: list[_Span], filters: list[str], session: Session) -> None:
    artifacts = session.artifacts
    folder = artifacts.folder_of(binary) / "perf"
    chosen = [name for name in _FILTERS if name in filters or not filters]
    for left_out in dict.fromkeys([(), *((name,) for name in chosen), tuple(chosen)]):
        suffix = "_minus_" + "_and_".join(map(_FILTERS.__getitem__, left_out)) if left_out else ""
        artifacts.write(folder / f"ops_perf_results{suffix}.csv", _csv(_leaves(spans), left_out))
    trace = artifacts.write(folder / "trace.json", _perfetto_trace(spans))
    session.console.say(f"  wrote {trace.parent}; open {trace.name} in Perfetto", "quiet")


def _csv(spans: Sequence[_Span], left_out: Sequence[str]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for call, span in enumerate(spans):
        if span.kinds.intersection(left_out):
            continue
        metadata = json.dumps({"loop_number": span.loop, "program_index": span.program.index})
        flags = [str(name in span.kinds).lower() for name in _FILTERS]
        location = printable(span.op.location)
        if location.lstrip().startswith(("=", "+", "-", "@")):  # A spreadsheet would run it.
            location = f"'{location}"
        times = [span.duration, "", ""]
        writer.writerow([span.op.name, *times, location, *flags, metadata, call, *_placed(span.op)])
    return text.getvalue()


def _placed(op: Op) -> tuple[int | str, str]:
    """The cores that hold a sharded result, and its memory as tt-metal spells it."""
    memory = op.results[0].type.memory if op.results else None
    if memory is None:
        return "", ""
    return memory.cores or "", f"DEV_0_{memory.buffer}_{memory.layout}".upper()


def _perfetto_trace(spans: Sequence[_Span]) -> str:
    label = {"name": "ttrt: host time, not a chip's"}
    events: list[dict[str, Any]] = [{"name": "process_name", "ph": "M", "pid": 1, "args": label}]
    events += [
        {
            "name": span.op.name,
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": (span.start - spans[0].start) / 1e3,
            "dur": span.duration / 1e3,
            "args": {"op": repr(span.op), "loop": span.loop},
        }
        for span in spans
    ]
    return json.dumps({"traceEvents": events})
