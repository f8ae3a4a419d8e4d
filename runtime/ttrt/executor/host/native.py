"""Call a function in the shared library that a binary carries. Nothing guards it."""

import ctypes
import tempfile
from collections.abc import Callable, Sequence
from functools import cache

import torch

from ttrt.errors import Error
from ttrt.ir.program import Op, Program
from ttrt.ir.types import TensorRef
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shard


class _Record(ctypes.Structure):
    """A tensor as the generated code passes it."""

    _fields_ = (
        ("base", ctypes.c_void_p),
        ("aligned", ctypes.c_void_p),
        ("offset", ctypes.c_int64),
        ("sizes_and_strides", ctypes.POINTER(ctypes.c_int64)),
    )


@cache
def _load(code: bytes) -> ctypes.CDLL:
    with tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(code)
        file.flush()
        return ctypes.CDLL(file.name)


def native_function(op: Op, program: Program) -> Callable[..., list[Shard]]:
    try:
        function = _load(bytes(program.libraries[op["dylib_id"]]))[op["func_name"]]
    except (OSError, AttributeError) as error:
        raise Error(f"its library cannot be used on this machine: {error}") from error
    function.argtypes, function.restype = [ctypes.POINTER(_Record)], ctypes.POINTER(_Record)

    def on_shard(*shards: Shard) -> list[Shard]:
        # Copies, since nothing stops native code from writing to its arguments.
        copies = [shard.clone(memory_format=torch.contiguous_format) for shard in shards]
        records = (_Record * len(copies))(*map(_describe, copies))
        return _collect(function(records), op.results, {copy.data_ptr() for copy in copies})

    return on_shard


def _describe(shard: Shard) -> _Record:
    geometry = (ctypes.c_int64 * (2 * shard.dim()))(*shard.shape, *shard.stride())
    return _Record(shard.data_ptr(), shard.data_ptr(), 0, geometry)


def _collect(
    records: "ctypes._Pointer[_Record]", results: Sequence[TensorRef], ours: set[int]
) -> list[Shard]:
    """Copy the results out, and free what the function allocated."""
    if not results:
        return []
    if not records:
        raise Error("its native function returned nothing")
    shards = [torch.empty(ref.shape, dtype=CARRIERS[ref.dtype]) for ref in results]
    for shard, record in zip(shards, records[: len(results)], strict=True):
        start = (record.aligned or 0) + record.offset * shard.itemsize
        ctypes.memmove(shard.data_ptr(), start, shard.nbytes)
    free = ctypes.CDLL(None).free
    free.argtypes = [ctypes.c_void_p]
    for base in {record.base for record in records[: len(results)]} - ours:
        free(base)
    free(records[0].sizes_and_strides)
    free(records)
    return shards
