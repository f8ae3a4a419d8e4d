"""`ttrt perf`: the host's time for each op. It says nothing about a chip's."""

import csv
import io
import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ttrt.cases.outcome import Outcome
from ttrt.commands import run_artifacts
from ttrt.commands.console import Console
from ttrt.commands.options import PerfOptions
from ttrt.commands.program_run import ProgramRun
from ttrt.commands.run import Runner
from ttrt.commands.session import CommandResult, Session
from ttrt.device.transport import Transport
from ttrt.errors import Error, printable
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.ir.program import Op

_FILTERS = {"const_eval": "const_eval", "input_layout_conversion": "input_layout_conversions"}
_LAYOUT_OPS = ("to_layout", "to_device", "to_memory_config")
_COLUMNS = (
    *("OP CODE", "HOST DURATION [ns]", "DEVICE FW DURATION [ns]", "DEVICE KERNEL DURATION [ns]"),
    *("LOC", "CONST_EVAL_OP", "INPUT_LAYOUT_CONVERSION_OP", "PROGRAM_METADATA"),
)


@dataclass
class _Span:
    op: Op
    loop: int
    entry: int  # The program that was submitted.
    kinds: set[str]  # Those of _FILTERS that it belongs to.
    start: int = 0
    duration: int = 0


class _Stopwatch(Hook):
    def __init__(self, spans: list[_Span], entry: int) -> None:
        self._spans, self._entry, self._loop = spans, entry, -1
        self._open: list[_Span] = []

    def before_program(self, frame: Frame) -> None:
        self._loop += not self._open

    def before_op(self, event: OpEvent) -> None:
        op, kinds = event.op, set()
        if any(span.op.name == "load_cached" for span in self._open):
            kinds.add("const_eval")
        if op.name in _LAYOUT_OPS and not self._open and op["input"] in event.frame.program.inputs:
            kinds.add("input_layout_conversion")
        self._open.append(_Span(op, self._loop, self._entry, kinds))
        self._spans.append(self._open[-1])
        self._open[-1].start = time.perf_counter_ns()

    def after_op(self, event: OpEvent) -> None:
        end, span = time.perf_counter_ns(), self._open.pop()
        span.duration = end - span.start


def perf(options: PerfOptions, console: Console) -> CommandResult:
    filters = [name.strip() for name in options.filter.split(",") if name.strip()]
    if unknown := set(filters) - _FILTERS.keys():
        raise Error(f"--filter has no {min(unknown)}; choose from {', '.join(_FILTERS)}")
    session = Session("perf", options, console)
    _TimedRunner(session, options, filters).run_files(session.files(".ttnn", ".ttm"))
    return session.finish("run")


class _TimedRunner(Runner):
    def __init__(self, session: Session, options: PerfOptions, filters: list[str]) -> None:
        super().__init__(session, replace(options, save_artifacts=True), Transport())
        self._filters = filters
        self._spans: dict[str, list[_Span]] = {}  # By binary: its programs share the files.

    def execute(self, job: ProgramRun) -> None:
        job.execute([_Stopwatch(self._spans.setdefault(job.binary.name, []), job.program.index)])

    def conclude(self, job: ProgramRun, outcome: Outcome) -> None:
        super().conclude(job, outcome)
        _report(self.session, job, self._spans[job.binary.name], self._filters)


def _report(session: Session, run: ProgramRun, spans: list[_Span], filters: list[str]) -> None:
    artifacts, console = session.artifacts, session.console
    folder = run_artifacts.binary_folder(run.binary) / "perf"
    leaves = [span for span in spans if not span.op.callees]  # A call's time is its ops'.
    chosen = [name for name in _FILTERS if name in filters or not filters]
    for left_out in dict.fromkeys([(), *((name,) for name in chosen), tuple(chosen)]):
        suffix = "_minus_" + "_and_".join(map(_FILTERS.__getitem__, left_out)) if left_out else ""
        kept = [span for span in leaves if not span.kinds.intersection(left_out)]
        artifacts.write(folder / f"ops_perf_results{suffix}.csv", _csv(kept))
    trace = artifacts.write(folder / "trace.json", _perfetto_trace(spans))

    last = [s for s in leaves if (s.entry, s.loop) == (run.program.index, run.options.loops - 1)]
    totals: Counter[str] = Counter()
    for span in last:
        totals[span.op.name] += span.duration
    counts = Counter(span.op.name for span in last)
    console.say("  host time in the last loop; it does not predict a chip's:")
    rows = [
        (name, counts[name], f"{total / 1e6:.3f}", f"{total / (totals.total() or 1):.1%}")
        for name, total in totals.most_common(15)
    ]
    console.table(("op", "count", "host ms", "share"), rows)
    console.say(f"  wrote {trace.parent}; open {trace.name} in Perfetto", "quiet")


def _csv(spans: Sequence[_Span]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for span in spans:
        metadata = json.dumps({"loop_number": span.loop, "program_index": span.entry})
        flags = [str(name in span.kinds).lower() for name in _FILTERS]
        location = printable(span.op.location)
        if location.lstrip().startswith(("=", "+", "-", "@")):  # A spreadsheet would run it.
            location = f"'{location}"
        writer.writerow([span.op.name, span.duration, "", "", location, *flags, metadata])
    return text.getvalue()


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
