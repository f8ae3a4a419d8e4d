"""Call a linked function on buffers of its own, within a budget."""

import ctypes
import math
import mmap
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ttrt import limits
from ttrt.errors import Error
from ttrt.executor.host.llvm.compiler import compile_ir, runtime
from ttrt.executor.host.llvm.guards import BUFFERS, OFFSET_BITS, Fault, State
from ttrt.executor.host.llvm.linker import Linked
from ttrt.ir.types import TensorType, round_up

Bytes = NDArray[np.uint8]
Dense = tuple[TensorType, Bytes]
"""A tensor, with its bytes in row-major order."""

_RECORD_WORDS = 4  # A tensor is passed as: base, aligned base, offset, and its sizes and strides.
_FAULTS = {
    Fault.READ: "it reads outside its buffers",
    Fault.WRITE: "it writes outside its buffers",
    Fault.FREE: "it frees memory that it did not allocate, or has freed already",
    Fault.MEMORY: "it allocates past the limit of {budget.bytes:,} bytes",
    Fault.BUFFERS: f"it is past the limit of {BUFFERS:,} allocations",
    Fault.STEPS: "it is past the limit of {budget.steps:,} steps. If it does end, set "
    "TTRT_HOST_FUNCTION_STEPS to more",
    Fault.DIVISION: "it divides an integer by zero, or the lowest integer by -1",
    Fault.UNREACHABLE: "it reaches llvm.unreachable",
}
OPTIMIZED_ELEMENTS = 2**15  # With fewer, optimizing takes longer than it saves.
_OPTIMIZED_LINES = 20_000  # With more, it can take far more than linear time.
_STACK_BYTES = 2**23
_STACK_SETTING = threading.Lock()
_T = TypeVar("_T")
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint64)
_Release = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Sandbox:
    def __init__(self, linked: Linked, elements: int) -> None:
        """`elements` is the number in a call's operands and results."""
        optimize = elements >= OPTIMIZED_ELEMENTS and linked.ir.count("\n") <= _OPTIMIZED_LINES
        self._release_all = _Release(runtime().get_function_address("ttrt.release_all"))
        # Every value may get a slot in a frame, and none has fewer characters than bytes.
        self._stack = _STACK_BYTES + round_up(2 * len(linked.ir), _STACK_BYTES)
        self._engine = _on_stack(self._stack, partial(compile_ir, linked.ir, optimize=optimize))
        self._entry = _Entry(self._engine.get_function_address(linked.entry))
        self._globals, self._elements = linked.globals, elements

    def call(self, operands: Sequence[Dense], results: Sequence[Dense]) -> None:
        """Fill in `results`. The operands are not changed."""
        elements = self._elements
        budget = _Budget(limits.host_function_steps(elements), limits.host_function_bytes(elements))
        memory = _Memory(budget)
        for row, constant in sorted(self._globals.items()):
            memory.add_global(row, constant.size, constant.pattern)
        records = memory.lend(np.array([memory.describe(*operand) for operand in operands], "u8"))
        state, returned = memory.state, ctypes.c_uint64(0)
        try:
            arguments = ctypes.byref(state), ctypes.byref(returned), records
            _on_stack(self._stack, partial(self._entry, *arguments))
            if state.fault:
                reason = _FAULTS[Fault(state.fault)].format(budget=budget)
                raise Error(f"line {state.line}: {reason}")
            memory.copy_results(returned.value, results)
        finally:
            self._release_all(ctypes.byref(state))


def _on_stack(size: int, function: Callable[[], _T]) -> _T:
    """The caller's own stack may be too small, and to overflow it would end the process."""
    with ThreadPoolExecutor(1) as pool:
        with _STACK_SETTING:
            usual = threading.stack_size(size)
            try:
                future = pool.submit(function)
            finally:
                threading.stack_size(usual)
        return future.result()


class _Budget(NamedTuple):
    steps: int
    bytes: int


class _Memory:
    """The state of one call, and the buffers that the caller lends to it."""

    def __init__(self, budget: _Budget) -> None:
        # Pages of the table that are never touched cost nothing.
        self.state = State.from_buffer(mmap.mmap(-1, ctypes.sizeof(State)))
        self.state.steps_left, self.state.bytes_left = budget
        self.state.borrowed_count = self.state.buffer_count = 1  # Row 0 is for null.
        self._budget = budget
        self._lent: list[NDArray[np.generic]] = []

    def lend(self, array: NDArray[np.generic]) -> int:
        """Give `array` the next row, and return the pointer to it."""
        row: int = self.state.buffer_count
        if row >= BUFFERS:
            raise Error(_FAULTS[Fault.BUFFERS])
        self._lent.append(array)
        self.state.table[row][:] = array.ctypes.data, array.nbytes
        self.state.borrowed_count = self.state.buffer_count = row + 1
        return row << OFFSET_BITS

    def add_global(self, row: int, size: int, pattern: bytes) -> None:
        if size > self.state.bytes_left:
            raise Error(_FAULTS[Fault.MEMORY].format(budget=self._budget))
        self.state.bytes_left -= size
        self.state.buffer_count = row
        self.lend(np.tile(np.frombuffer(pattern, np.uint8), size // max(len(pattern), 1)))

    def describe(self, type: TensorType, data: Bytes) -> list[int]:
        """The record of an operand. It gets a copy, since a function may write to it."""
        strides = [math.prod(type.shape[dim + 1 :]) for dim in range(len(type.shape))]
        pointer = self.lend(data.copy())
        return [pointer, pointer, 0, self.lend(np.array([*type.shape, *strides], "i8"))]

    def copy_results(self, pointer: int, results: Sequence[Dense]) -> None:
        """As upstream does, take each result to be dense, in the shape that the op declares."""
        records = np.empty((len(results), _RECORD_WORDS), "u8")
        self._copy_out(pointer, records)
        for (type, data), (_, aligned, offset, _) in zip(results, records.tolist(), strict=True):
            self._copy_out(aligned + offset * (type.dtype.bits // 8), data)

    def _copy_out(self, pointer: int, target: NDArray[np.generic]) -> None:
        if target.nbytes:
            row, offset = divmod(pointer % 2**64, 1 << OFFSET_BITS)
            address, length = self.state.table[row]
            if offset + target.nbytes > length:
                raise Error("it returns a tensor that is not within its buffers")
            ctypes.memmove(target.ctypes.data, address + offset, target.nbytes)
