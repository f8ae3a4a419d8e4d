"""Upstream's process-wide debug hooks and counters."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ttrt.compat.binary import BinaryHandle, DataType
from ttrt.compat.runtime.arguments import expect
from ttrt.compat.runtime.buffers import data_type
from ttrt.compat.runtime.tensors import Tensor, live
from ttrt.compat.runtime.transfers import get_num_shards, to_host
from ttrt.errors import Error, located
from ttrt.executor.hooks import Frame, Hook, OpEvent
from ttrt.executor.host.call import bind_host_call
from ttrt.executor.inputs import as_value
from ttrt.ir import types
from ttrt.ir.ports import Port
from ttrt.ir.program import Op
from ttrt.tensor.shards import joined
from ttrt.tensor.tensor import Tensor as CoreTensor


@dataclass(frozen=True)
class CallbackContext:
    _frame: Frame
    _allow_native_code: bool


@dataclass(frozen=True)
class OpContext:
    _op: Op


@dataclass(frozen=True)
class TensorRef:
    _ref: types.TensorRef

    def get_shape(self) -> list[int]:
        return list(self._ref.shape)

    def get_dtype(self) -> DataType:
        return data_type(self._ref.dtype)


OpCallback = Callable[[BinaryHandle, CallbackContext, OpContext], object]
ProgramCallback = Callable[[BinaryHandle, CallbackContext], object]


class DebugHooks:
    def __init__(self) -> None:
        self._callbacks: dict[str, Callable[..., object]] = {}

    @staticmethod
    def get(
        pre_op: OpCallback | None = None,
        post_op: OpCallback | None = None,
        pre_program: ProgramCallback | None = None,
        post_program: ProgramCallback | None = None,
    ) -> "DebugHooks":
        """Register the callbacks that are given, and keep the others."""
        given = {
            "pre_op": pre_op,
            "post_op": post_op,
            "pre_program": pre_program,
            "post_program": post_program,
        }
        _hooks._callbacks |= {name: call for name, call in given.items() if call is not None}
        return _hooks

    def __repr__(self) -> str:
        return f"DebugHooks({', '.join(self._callbacks)})"


_hooks = DebugHooks()


def unregister_hooks() -> None:
    _hooks._callbacks.clear()


def registered_hooks(binary: BinaryHandle, allow_native_code: bool) -> list[Hook]:
    return [_Relay(binary, allow_native_code)] if _hooks._callbacks else []


class _Relay(Hook):
    def __init__(self, binary: BinaryHandle, allow_native_code: bool) -> None:
        self._binary, self._allow_native_code = binary, allow_native_code

    def before_program(self, frame: Frame) -> None:
        self._call("pre_program", frame)

    def after_program(self, frame: Frame) -> None:
        self._call("post_program", frame)

    def before_op(self, event: OpEvent) -> None:
        self._call("pre_op", event.frame, OpContext(event.op))

    def after_op(self, event: OpEvent) -> None:
        self._call("post_op", event.frame, OpContext(event.op))

    def _call(self, name: str, frame: Frame, *op: OpContext) -> None:
        if callback := _hooks._callbacks.get(name):
            callback(self._binary, CallbackContext(frame, self._allow_native_code), *op)


def _op(handle: OpContext) -> Op:
    return expect(handle, OpContext, "the op context")._op


def _frame(handle: CallbackContext) -> Frame:
    return expect(handle, CallbackContext, "the program context")._frame


def walk_program(
    binary: BinaryHandle, program_index: int, cb: Callable[[OpContext], object]
) -> None:
    for op in expect(binary, BinaryHandle, "binary").core.program(program_index).ops:
        cb(OpContext(op))


def get_program_index(program_context_handle: CallbackContext) -> int:
    return _frame(program_context_handle).program.index


def get_op_debug_str(op_context_handle: OpContext) -> str:
    return _op(op_context_handle).text


def get_op_loc_info(op_context_handle: OpContext) -> str:
    return _op(op_context_handle).location


def get_op_input_refs(op_context_handle: OpContext) -> list[TensorRef]:
    return list(map(TensorRef, _op(op_context_handle).operands))


def get_op_output_refs(op_context_handle: OpContext) -> list[TensorRef]:
    return list(map(TensorRef, _op(op_context_handle).results))


def get_op_output_tensor(op: OpContext, context: CallbackContext, /) -> dict[int, Tensor]:
    """The op's first result, untiled and on the host, by shard."""
    refs = get_op_output_refs(op)
    tensor = retrieve_tensor_from_pool(context, refs[0]) if refs else None
    return dict(enumerate(to_host(tensor, untilize=True))) if tensor else {}


def retrieve_tensor_from_pool(
    program_context_handle: CallbackContext, tensor_ref: TensorRef, untilize: bool = True
) -> Tensor | None:
    """A copy of the tensor as it is stored, if it is live. Upstream ignores `untilize` too."""
    ref = expect(tensor_ref, TensorRef, "tensor_ref")._ref
    copy = _frame(program_context_handle).tensor(ref)
    return Tensor(CoreTensor(ref.type, copy.contents.value, copy.mesh_shape)) if copy else None


def update_tensor_in_pool(
    program_context_handle: CallbackContext, tensor_ref_handle: TensorRef, tensor_handle: Tensor
) -> None:
    new = live(tensor_handle)
    old = retrieve_tensor_from_pool(program_context_handle, tensor_ref_handle)
    ref, frame = tensor_ref_handle._ref, program_context_handle._frame
    if (new.dtype, new.type.volume) != (ref.dtype, ref.type.volume):
        raise Error(f"{new.type} cannot replace {ref.type}: the dtypes and volumes must be equal")
    if old and ref.type.on_device and get_num_shards(old) != get_num_shards(tensor_handle):
        counts = get_num_shards(old), get_num_shards(tensor_handle)
        raise Error("the tensor in the pool has {} shards, and the new one has {}".format(*counts))
    frame.replace(ref, new.from_device().reshape(ref.shape))


def invoke_cpu_op(
    program_context_handle: CallbackContext, op_context_handle: OpContext, inputs: Sequence[Tensor]
) -> list[Tensor]:
    """Call the host function of a `cpu` op on other host tensors. The run is not changed."""
    frame, op = _frame(program_context_handle), _op(op_context_handle)
    with located(op):
        if op.name != "cpu":
            raise Error("it calls no host function")
        given = [live(tensor, "an input") for tensor in inputs]
        if [t.type for t in given] != [ref.type for ref in op.operands]:
            raise Error(f"its inputs must be {', '.join(str(ref.type) for ref in op.operands)}")
        grid, allowed = frame.grid, program_context_handle._allow_native_code
        functions = frame.binary.host_functions
        compute = bind_host_call(op, frame.program, functions, grid, allow_native_code=allowed)
        ports = (Port("input", at, ref.type, grid.shape) for at, ref in enumerate(op.operands))
        values = [as_value(t, port, grid, set()) for t, port in zip(given, ports, strict=True)]
        results = zip(op.results, compute(*values), strict=True)
    mesh_shape = grid.shape if grid.size > 1 else None
    return [
        Tensor(CoreTensor(ref.type, joined(grid.everywhere(value)), mesh_shape))
        for ref, value in results
    ]


class DebugStats:
    """Counts of const-eval cache hits and misses, and of traces, over all devices."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    @staticmethod
    def get() -> "DebugStats":
        return _stats

    def get_stat(self, stat: str) -> int:
        return self._counts[stat]

    def increment_stat(self, stat: str, value: int = 1) -> None:
        with self._lock:
            self._counts[stat] += value

    def remove_stat(self, stat: str) -> None:
        with self._lock:
            del self._counts[stat]

    def clear(self) -> None:
        with self._lock:
            self._counts.clear()

    def __repr__(self) -> str:
        return f"DebugStats({dict(sorted(self._counts.items()))})"


_stats = DebugStats()
