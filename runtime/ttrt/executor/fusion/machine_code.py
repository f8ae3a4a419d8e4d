"""A loop as a C function for this CPU, which rounds after each of its steps.

The function takes a task: the first row not yet taken, whether a NaN came up, and the addresses of
the result and the operands. Threads can share one task. Which NaN an instruction gives depends on
how it was compiled, so a loop that meets one only says so.
"""

import ctypes
import math
import struct
from functools import lru_cache
from typing import Any

import llvmlite.binding as llvm
import torch

from ttrt.executor.fusion.loops import COMPARISONS
from ttrt.executor.fusion.work import Apply, Elementwise, Term, View
from ttrt.executor.host.llvm.compiler import compile_ir

NEXT_ROW, MET_NAN, ADDRESSES = range(3)

_LANES = 16  # LLVM splits a vector into as many registers as the CPU needs.
_ROW_WIDTHS = range(4096, 63, -1)
_TAKEN_AT_ONCE = 1 << 14  # Elements.
_LOOP = """
define void @loop(ptr %task) nounwind "target-cpu"="{cpu}" "target-features"="{features}" {{
entry:
  br label %take
take:
  %first = atomicrmw add ptr %task, i64 {batch} monotonic
  br label %check
check:
  %row = phi i64 [%first, %take], [%next_row, %went]
  %has_row = icmp ult i64 %row, {rows}
  br i1 %has_row, label %start, label %done
start:
  {starts}
  br label %vectors
vectors:
  %column = phi i64 [0, %start], [%next_column, %vectors]
  %earlier_nan = phi i1 [false, %start], [{vectors_nan}, %vectors]
  {vectors}
  %next_column = add nuw i64 %column, {lanes}
  %has_vector = icmp ult i64 %next_column, {whole_vectors}
  br i1 %has_vector, label %vectors, label %rest
rest:
  {rest}
  br i1 {nan}, label %tell, label %went
tell:
  %flag = getelementptr i64, ptr %task, i64 {met_nan}
  store atomic i64 1, ptr %flag monotonic, align 8
  br label %went
went:
  %next_row = add i64 %row, 1
  %count = sub i64 %next_row, %first
  %in_batch = icmp ult i64 %count, {batch}
  br i1 %in_batch, label %check, label %take
done:
  ret void
}}
"""
_CPU = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}


def compile_loop(loop: Elementwise) -> Any:
    """Of a loop that is `simplified`. It takes an address for each view, offset included."""
    loop = loop.over(_in_rows)
    *outer, width = loop.result.shape
    lanes, emit = min(width, _LANES), _Lines("start")
    starts = [_start(emit, view, at) for at, view in enumerate([loop.result, *loop.operands])]
    vectors = _Vector(loop, starts, "%column", lanes, "%earlier_nan")
    rest = _Vector(loop, starts, "%next_column", width % lanes, vectors.nan)
    text = _LOOP.format(
        rows=math.prod(outer),
        batch=max(_TAKEN_AT_ONCE // width, 1),
        starts=emit,
        vectors=vectors.emit,
        vectors_nan=vectors.nan,
        lanes=lanes,
        whole_vectors=width - width % lanes,
        rest=rest.emit,
        nan=rest.nan,
        met_nan=MET_NAN,
        **_CPU,
    )
    return _compiled(text)


@lru_cache(1024)  # The layers of a model have the same loops.
def _compiled(text: str) -> Any:
    engine = compile_ir(text, optimize=True)
    function: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("loop"))
    function.engine = engine  # The code lives as long as the engine.
    return function


def _in_rows(view: View) -> View:
    """So that threads can share a loop of one long row."""
    if len(view.shape) > 1:
        return view
    (size,), (stride,) = view.shape, view.strides
    width = next((width for width in _ROW_WIDTHS if size % width == 0), size)
    return view._replace(shape=(size // width, width), strides=(stride * width, stride))


class _Lines:
    def __init__(self, name: str) -> None:
        self._name = name
        self.lines: list[str] = []

    def __call__(self, instruction: str) -> str:
        """Add an instruction, and give the name of its value."""
        value = f"%{self._name}.{len(self.lines)}"
        self.lines.append(f"{value} = {instruction}")
        return value

    def __str__(self) -> str:
        return "\n  ".join(self.lines)


def _word(view: View) -> str:
    return f"i{8 * view.dtype.itemsize}"


def _moved(emit: _Lines, view: View, address: str, index: object, stride: int) -> str:
    steps = emit(f"mul i64 {index}, {stride}")
    return emit(f"getelementptr {_word(view)}, ptr {address}, i64 {steps}")


def _start(emit: _Lines, view: View, at: int) -> str:
    """Where the view's part of `%row` starts."""
    slot = emit(f"getelementptr i64, ptr %task, i64 {ADDRESSES + at}")
    address, rest = emit(f"load ptr, ptr {slot}"), "%row"
    for size, stride in zip(view.shape[-2::-1], view.strides[-2::-1], strict=True):
        index, rest = emit(f"urem i64 {rest}, {size}"), emit(f"udiv i64 {rest}, {size}")
        address = _moved(emit, view, address, index, stride)
    return address


class _Vector:
    """The instructions for some elements of a row. Each value is a float, a truth value too."""

    def __init__(
        self, loop: Elementwise, starts: list[str], column: str, lanes: int, nan: str
    ) -> None:
        self.emit, self.nan = _Lines(f"of{lanes}"), nan
        self._starts, self._column, self._lanes = iter(starts[1:]), column, lanes
        self._floats, self._words, self._truths = map(self._of, ("float", "i32", "i1"))
        if lanes and isinstance(loop.term, View):  # A copy, of any dtype.
            self._store(self._load(loop.term), loop.result, starts[0])
        elif lanes:
            bits = self._bits(self._value(loop.term), loop.result.dtype)
            self._store(bits, loop.result, starts[0])

    def _of(self, element: str) -> str:
        return f"<{self._lanes} x {element}>"

    def _load(self, view: View) -> str:
        emit, word, stride, bits = self.emit, _word(view), view.strides[-1], "poison"
        first = _moved(emit, view, next(self._starts), self._column, stride)
        if stride == 1:
            return emit(f"load {self._of(word)}, ptr {first}, align 1")
        for lane in range(self._lanes):
            one = emit(f"load {word}, ptr {_moved(emit, view, first, lane, stride)}")
            bits = emit(f"insertelement {self._of(word)} {bits}, {word} {one}, i32 {lane}")
        return bits

    def _store(self, bits: str, view: View, start: str) -> None:
        emit, word, stride = self.emit, _word(view), view.strides[-1]
        first = _moved(emit, view, start, self._column, stride)
        if stride == 1:
            emit.lines.append(f"store {self._of(word)} {bits}, ptr {first}, align 1")
            return
        for lane in range(self._lanes):
            one = emit(f"extractelement {self._of(word)} {bits}, i32 {lane}")
            emit.lines.append(f"store {word} {one}, ptr {_moved(emit, view, first, lane, stride)}")

    def _value(self, term: Term) -> str:
        if isinstance(term, View):
            return self._float(self._load(term), term.dtype)
        if isinstance(term, Apply):
            value = self._apply(term.name, *map(self._value, term.operands))
            is_wide = term.dtype is torch.float32
            return value if is_wide else self._float(self._bits(value, term.dtype), term.dtype)
        return f"splat (float 0x{struct.pack('>d', ctypes.c_float(term).value).hex()})"

    def _apply(self, name: str, a: str, b: str = "", c: str = "") -> str:
        emit, floats = self.emit, self._floats
        match name:
            case "to":
                return a
            case "neg":
                return emit(f"fneg {floats} {a}")
            case "relu":
                return self._select(self._test("olt", a), "zeroinitializer", a)
            case "rsqrt":
                root = emit(f"call {floats} @llvm.sqrt.v{self._lanes}f32({floats} {a})")
                return emit(f"fdiv {floats} splat (float 1.0), {root}")
            case "where":
                return self._select(self._test("une", a), b, c)
        if name in COMPARISONS:
            return emit(f"uitofp {self._test(COMPARISONS[name], a, b)} to {floats}")
        return emit(f"f{name} {floats} {a}, {b}")

    def _test(self, relation: str, a: str, b: str = "zeroinitializer") -> str:
        """The truth values, with their type."""
        return f"{self._truths} {self.emit(f'fcmp {relation} {self._floats} {a}, {b}')}"

    def _select(self, test: str, a: str, b: str) -> str:
        return self.emit(f"select {test}, {self._floats} {a}, {self._floats} {b}")

    def _with(self, instruction: str, bits: str, number: int) -> str:
        return self.emit(f"{instruction} {self._words} {bits}, splat (i32 {number})")

    def _float(self, bits: str, dtype: torch.dtype) -> str:
        emit = self.emit
        if dtype is torch.bool:
            return emit(f"uitofp {self._of('i8')} {bits} to {self._floats}")
        if dtype is torch.bfloat16:
            bits = self._with("shl", emit(f"zext {self._of('i16')} {bits} to {self._words}"), 16)
        return emit(f"bitcast {self._words} {bits} to {self._floats}")

    def _bits(self, value: str, dtype: torch.dtype) -> str:
        """Rounded to the nearest, with ties to even."""
        emit, mask = self.emit, f"i{self._lanes}"
        if dtype is torch.bool:
            return emit(f"zext {self._test('une', value)} to {self._of('i8')}")
        nans = emit(f"bitcast {self._test('uno', value)} to {mask}")
        self.nan = emit(f"or i1 {self.nan}, {emit(f'icmp ne {mask} {nans}, 0')}")
        bits = emit(f"bitcast {self._floats} {value} to {self._words}")
        if dtype is torch.float32:
            return bits
        is_odd = self._with("and", self._with("lshr", bits, 16), 1)
        raised = emit(f"add {self._words} {self._with('add', bits, 0x7FFF)}, {is_odd}")
        return emit(f"trunc {self._words} {self._with('lshr', raised, 16)} to {self._of('i16')}")
