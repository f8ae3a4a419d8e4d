"""Calls of functions that the `Assembler` wrote: one at a time, or many with no Python between."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, NamedTuple

import torch

from ttrt.ir.types import Shape
from ttrt.tensor import buffers
from ttrt.tensor.assembler import FIRST_FIELD, GAVE_UP, TAKEN, Assembler
from ttrt.tensor.one_call import ORIGINALS, one_call
from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import on_threads, parallel_region


class Task(NamedTuple):
    function: Any
    fields: Sequence[Any]
    """Numbers, and tensors, which stand for their addresses."""
    threads: int

    def packed(self) -> "ctypes.Array[ctypes.c_int64]":
        numbers = [x.data_ptr() if isinstance(x, Shard) else x for x in self.fields]
        return (ctypes.c_int64 * (FIRST_FIELD + len(numbers)))(*[0] * FIRST_FIELD, *numbers)

    def run(self) -> None:
        on_threads(self.function, self.packed(), self.threads)


TASKS: dict[Callable[..., Shard], Callable[..., Task]] = {}
"""What lies behind each function that is `native`."""


def native(shape: Callable[..., Shape]) -> Callable[[Callable[..., Task]], Callable[..., Shard]]:
    """Make a function of operands from one that gives the task for a float32 result and those."""

    def define(task: Callable[..., Task]) -> Callable[..., Shard]:
        @one_call
        @wraps(task)
        def call(*operands: Shard) -> Shard:
            result = buffers.empty(shape(*operands), torch.float32)
            task(result, *operands).run()
            return result

        TASKS[ORIGINALS[call]] = task
        return call

    return define


class Batch:
    """Tasks that run in turn, again and again. Python would cost more than most of them."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks, self.fields = tasks, [task.packed() for task in tasks]
        """The fields can be changed between runs."""
        parallel = parallel_region()
        table = [len(tasks), _address(parallel)]
        for task, fields in zip(tasks, self.fields, strict=True):
            table += _address(task.function), _address(fields), task.threads if parallel else 1
        self._table, self._runner = Task(None, table, 1).packed(), _runner()

    def run(self) -> bool:
        """Whether any of them gave up."""
        self._table[GAVE_UP] = 0
        self._runner(self._table)
        return bool(self._table[GAVE_UP])


def _address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


@cache
def _runner() -> Any:
    emit = Assembler()
    count, parallel = emit.field(0), emit.address(1)
    with emit.loop(count) as index:
        first = index * 3 + 2
        function, task, threads = (
            emit.address(first),
            emit.address(first + 1),
            emit.field(first + 2),
        )
        taken, gave_up = (emit.moved(task, slot, "i64") for slot in (TAKEN, GAVE_UP))
        emit.do(f"store i64 0, ptr {taken}\nstore i64 0, ptr {gave_up}")
        with emit.when(threads < 2):
            emit.do(f"call void {function}(ptr {task})")
        with emit.when(emit.integer(1) < threads):
            team = emit(f"trunc i64 {threads} to i32")
            emit.do(f"call void {parallel}(ptr {function}, ptr {task}, i32 {team}, i32 0)")
        emit.give_up_if(emit(f"icmp ne i64 {emit(f'load i64, ptr {gave_up}')}, 0"))
    return emit.compiled()
