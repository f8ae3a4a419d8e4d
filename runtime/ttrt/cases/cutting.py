"""Some ops of a program, as a binary of their own."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ttrt.ir.calls import Linker
from ttrt.ir.program import Binary, Op, Program
from ttrt.ir.specs import spec_of
from ttrt.ir.types import TensorRef


class Cutout:
    """Its inputs are what the ops read from the rest of the program."""

    def __init__(self, binary: Binary, program: Program, ops: Collection[Op]) -> None:
        self._binary, self._program = binary, program
        working = [op for op in program.ops if not spec_of(op).frees]
        self.ops = [op for op in working if op in ops]
        made = {ref for op in self.ops for ref in op.results}
        read = dict.fromkeys(ref for op in self.ops for ref in op.operands)
        self.inputs = [ref for ref in read if ref not in made]
        body = Linker(binary.programs).body(program.index)
        needed = {
            *program.outputs,
            *(ref for op in working if op not in ops for ref in op.operands),
        }
        last_use = {ref: op for op in self.ops for ref in op.operands}
        results = [ref for op in self.ops for ref in op.results if ref in needed or ref not in read]
        updated = [
            ref
            for op in self.ops
            for ref in body.writes(op)
            if ref in needed or (ref in read and last_use[ref] is op)
        ]
        self.outputs = list(dict.fromkeys(results + updated))
        """What the ops leave for the rest of the program, or for no one."""

    def binary(self, outputs: Sequence[TensorRef]) -> Binary:
        """With the functions that the ops call, and with the device that they need."""
        own = {ref for op in self.ops if _allocates(op) for ref in op.results} - set(outputs)
        chosen = set(self.ops)

        def is_kept(op: Op) -> bool:
            freed = spec_of(op).frees
            return op[freed] in own if freed else op in chosen or bool(op.handles)

        whole = self._program
        main = Program(
            whole.name,
            whole.index,
            tuple(self.inputs),
            tuple(outputs),
            tuple(filter(is_kept, whole.ops)),
            private=False,
            mesh_shape=self._binary.mesh_shape,
        )
        programs = self._binary.reachable(main)
        numbers = {program.index: number for number, program in enumerate(programs)}
        calls_host = any(op.name == "cpu" for program in programs for op in program.ops)
        return Binary(
            self._binary.name,
            tuple(
                replace(
                    program,
                    index=numbers[program.index],
                    ops=tuple(op.renumbered(numbers) for op in program.ops),
                    libraries=self._binary.programs[program.index].libraries if calls_host else {},
                    debug_info=None,
                )
                for program in programs
            ),
            self._binary.system,
            self._binary.source if calls_host else "",
            compiler=self._binary.compiler,
            stage=self._binary.stage,
        )


def _allocates(op: Op) -> bool:
    returns_operand = spec_of(op).returns_operand
    return not (returns_operand and returns_operand(op))
