"""Host functions run from LLVM text, against the same loops compiled from C with no checks."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch

import ttrt
from benchmarks.measuring import Peers, Row, interleaved, require, timed

SIDE = 2048
_C = """
#include <stdint.h>
#include <stdlib.h>
typedef struct {{ void *base; float *aligned; int64_t offset, *sizes_and_strides; }} Tensor;
Tensor *f_helper(Tensor *in) {{
  float *x = in->aligned, *y = malloc(4 * {side} * {side});
  for (int64_t i = 0; i < {side}; i++)
    for (int64_t j = 0; j < {side}; j++)
      y[i * {side} + j] = x[{row} * {side} + {column}] * 0.5f;
  Tensor *out = malloc(sizeof(Tensor));
  *out = (Tensor){{y, y, 0, NULL}};
  return out;
}}
"""
_LLVM = """module {{ ttcore.cpu_module {{ builtin.module {{
llvm.func @f()
llvm.func @f_helper(%in: !llvm.ptr) -> !llvm.ptr {{
  %zero = llvm.mlir.constant(0 : i64) : i64
  %one = llvm.mlir.constant(1 : i64) : i64
  %side = llvm.mlir.constant({side} : i64) : i64
  %bytes = llvm.mlir.constant({bytes} : i64) : i64
  %half = llvm.mlir.constant(0.5 : f32) : f32
  %x = llvm.load %in : !llvm.ptr -> !llvm.ptr
  %y = llvm.call @malloc(%bytes) : (i64) -> !llvm.ptr
  llvm.br ^rows(%zero : i64)
^rows(%i: i64):
  %more_rows = llvm.icmp "slt" %i, %side : i64
  llvm.cond_br %more_rows, ^columns(%zero : i64), ^done
^columns(%j: i64):
  %more_columns = llvm.icmp "slt" %j, %side : i64
  llvm.cond_br %more_columns, ^element, ^next_row
^element:
  %0 = llvm.mul %{row}, %side : i64
  %1 = llvm.add %0, %{column} : i64
  %2 = llvm.getelementptr %x[%1] : (!llvm.ptr, i64) -> !llvm.ptr, f32
  %3 = llvm.load %2 : !llvm.ptr -> f32
  %4 = llvm.fmul %3, %half : f32
  %5 = llvm.mul %i, %side : i64
  %6 = llvm.add %5, %j : i64
  %7 = llvm.getelementptr %y[%6] : (!llvm.ptr, i64) -> !llvm.ptr, f32
  llvm.store %4, %7 : f32, !llvm.ptr
  %8 = llvm.add %j, %one : i64
  llvm.br ^columns(%8 : i64)
^next_row:
  %9 = llvm.add %i, %one : i64
  llvm.br ^rows(%9 : i64)
^done:
  %out = llvm.call @malloc(%side) : (i64) -> !llvm.ptr
  %aligned = llvm.getelementptr %out[1] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr
  llvm.store %y, %aligned : !llvm.ptr, !llvm.ptr
  llvm.return %out : !llvm.ptr
}}
}} }} }}"""


def _library(source: str) -> bytes:
    """Upstream does not vectorize its libraries, and nor does -O1."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "host.so")
        command = ["cc", "-O1", "-shared", "-fPIC", "-x", "c", "-", "-o", str(path)]
        subprocess.run(command, input=source, text=True, check=True)
        return path.read_bytes()


def _binary(text: str, *libraries: bytes) -> ttrt.Binary:
    b = ttrt.Builder()
    b.source, b.libraries = text, list(libraries)
    x = b.input((SIDE, SIDE), layout="row_major", place="host")
    b.output(b.op("cpu", x, func_name="f_helper", dylib_id=0, out=x.type))
    return b.build()


def functions(_: Peers) -> Iterator[Row]:
    mesh, x = ttrt.open_mesh(allow_native_code=True), torch.randn(SIDE, SIDE)
    for work, row, column, expected in (("scale", "i", "j", x), ("transpose", "j", "i", x.T)):
        parts = {"side": SIDE, "bytes": 4 * SIDE**2, "row": row, "column": column}
        binaries = [_binary(_LLVM.format(**parts))]
        if shutil.which("cc"):
            binaries.append(_binary("", _library(_C.format(**parts))))
        runs = [partial(mesh.submit, binary, [x]) for binary in binaries]
        require(all(torch.equal(run()[0].to_torch(), expected / 2) for run in runs), work)
        ours, *native = interleaved(9, *map(timed, runs))
        name = f"Host function from text, {work} {SIDE}x{SIDE}"
        yield Row(name, ours, "its native library", native[0] if native else None)
