"""One program of one binary under `ttrt run`: prepare it, then execute it."""

import sys
import time
from collections.abc import Sequence

from ttrt.commands.console import Console
from ttrt.commands.options import RunOptions
from ttrt.commands.run_checks import RunChecks
from ttrt.commands.run_inputs import RunInputs
from ttrt.compare.intermediates import Recorder
from ttrt.compare.reference import compare_ops
from ttrt.executor.hooks import Hook, OpEvent
from ttrt.executor.inputs import Input
from ttrt.executor.memory_profile import MemoryProfile, profile_memory
from ttrt.executor.mesh import Mesh
from ttrt.ir.program import Binary, Program
from ttrt.tensor.tensor import Tensor


class ProgramRun:
    def __init__(
        self, binary: Binary, program: Program, mesh: Mesh, options: RunOptions, console: Console
    ) -> None:
        """Do all that can fail before anything runs."""
        self.binary, self.program, self.mesh, self.options = binary, program, mesh, options
        self.outputs: list[Tensor] = []
        self.nanoseconds: list[int] = []  # Of each loop.

        mesh.engine.plan(binary, program.index)
        self.memory: MemoryProfile | None = None
        if options.memory or options.check_memory_leak:
            detailed = options.save_artifacts
            self.memory = profile_memory(mesh, binary, program.index, with_blocks=detailed)
        self.recorder = Recorder() if options.save_intermediates else None
        self.checks = RunChecks(binary, program, options, console)
        goldens = self.checks.goldens.goldens if self.checks.goldens else {}
        self.inputs = RunInputs(binary, program, options, goldens)
        by_default = self.inputs.generated and options.init is None and not options.seed
        if program.inputs and by_default and (options.expected or options.expected_intermediates):
            console.warn("note: there is no --inputs, so the inputs are generated")

    def execute(self, watchers: Sequence[Hook] = ()) -> None:
        """`watchers` see every loop. Checks see the first, which alone runs cached functions."""
        for loop, inputs in enumerate(self.inputs.for_loops(self.options.loops)):
            self.outputs = []  # Free the last loop's first.
            start = time.perf_counter_ns()
            if loop == 0:
                self.outputs = self._submit_checked(inputs, watchers)
            else:
                index = self.program.index
                self.outputs = self.mesh.submit(self.binary, inputs, index, hooks=watchers)
            self.nanoseconds.append(time.perf_counter_ns() - start)

    def _submit_checked(self, inputs: Sequence[Input], watchers: Sequence[Hook]) -> list[Tensor]:
        options, index = self.options, self.program.index
        debugger = _Debugger() if options.debugger and not options.disable_ttrt_callbacks else None
        hooks = [hook for hook in (*watchers, self.recorder, *self.checks.hooks, debugger) if hook]
        if not options.compare:
            return self.mesh.submit(self.binary, inputs, index, hooks=hooks)
        found = compare_ops(
            self.binary, inputs, index, limits=options.limits, hooks=hooks, mesh=self.mesh
        )
        self.checks.comparisons.append(found)
        return found.outputs


class _Debugger(Hook):
    def after_op(self, event: OpEvent) -> None:
        print(f"after {event.op}; see `event`", file=sys.stderr)
        breakpoint()
