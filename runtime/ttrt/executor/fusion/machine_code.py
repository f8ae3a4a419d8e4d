"""A loop as a C function for this CPU, which rounds after each of its steps.

Its task has the addresses of the result and the operands. Which NaN an instruction gives depends on
how it was compiled, so a loop that meets one gives up.
"""

import ctypes
import math
import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import torch

from ttrt.executor.fusion.loops import COMPARISONS
from ttrt.executor.fusion.work import Apply, Elementwise, Storage, Term, View
from ttrt.tensor.assembler import Assembler, Integer

_LANES = 16  # LLVM splits a vector into as many registers as the CPU needs.
_ROW_WIDTHS = range(4096, 63, -1)
_TAKEN_AT_ONCE = 1 << 14  # Elements.


def compile_loop(loop: Elementwise) -> Any:
    """Of a loop that is `simplified`. It takes an address for each view, offset included."""
    return _compiled(loop.over(lambda view: view._replace(storage=_any(view.dtype), offset=0)))


@cache
def _any(dtype: torch.dtype) -> Storage:
    return Storage((), (), dtype)


@lru_cache(1024)  # The layers of a model have the same loops.
def _compiled(loop: Elementwise) -> Any:
    loop, emit = loop.over(_in_rows), Assembler()
    views, (*outer, width) = [loop.result, *loop.operands], loop.result.shape
    rows, batch = math.prod(outer), max(_TAKEN_AT_ONCE // width, 1)
    firsts = list(map(emit.address, range(len(views))))
    with emit.shared_loop(rows, batch) as top, emit.loop((top + batch).at_most(rows) - top) as row:
        starts = [_start(emit, *pair, top + row) for pair in zip(views, firsts, strict=True)]
        if whole := width - width % _LANES:
            with emit.loop(whole, _LANES) as column:
                _Vector(emit, starts, column, _LANES).write(loop)
        if width > whole:
            _Vector(emit, starts, emit.integer(whole), width - whole).write(loop)
    return emit.compiled()


def _in_rows(view: View) -> View:
    """So that threads can share a loop of one long row."""
    if len(view.shape) > 1:
        return view
    (size,), (stride,) = view.shape, view.strides
    width = next((width for width in _ROW_WIDTHS if size % width == 0), size)
    return view._replace(shape=(size // width, width), strides=(stride * width, stride))


def _word(view: View) -> str:
    return f"i{8 * view.dtype.itemsize}"


def _start(emit: Assembler, view: View, address: str, row: Integer) -> str:
    for size, stride in zip(view.shape[-2::-1], view.strides[-2::-1], strict=True):
        address, row = emit.moved(address, row % size * stride, _word(view)), row // size
    return address


class _Vector:
    """The instructions for some elements of a row. Each value is a float, a truth value too."""

    def __init__(self, emit: Assembler, starts: list[str], column: Integer, lanes: int) -> None:
        self.emit, self._starts, self._column, self._lanes = emit, iter(starts), column, lanes
        self._floats, self._words, self._truths = map(self._of, ("float", "i32", "i1"))
        self._nans = "zeroinitializer"

    def write(self, loop: Elementwise) -> None:
        emit, word, mask = self.emit, _word(loop.result), f"i{self._lanes}"
        targets = self._addresses(loop.result)
        if isinstance(loop.term, View):  # A copy, of any dtype.
            bits = self._load(loop.term)
        else:
            bits = self._bits(self._value(loop.term), loop.result.dtype)
        if loop.result.strides[-1] == 1:
            emit.do(f"store {self._of(word)} {bits}, ptr {next(targets)}, align 1")
        else:
            for lane, target in enumerate(targets):
                one = emit(f"extractelement {self._of(word)} {bits}, i32 {lane}")
                emit.do(f"store {word} {one}, ptr {target}")
        nans = emit(f"bitcast {self._truths} {self._nans} to {mask}")
        emit.give_up_if(emit(f"icmp ne {mask} {nans}, 0"))

    def _of(self, element: str) -> str:
        return f"<{self._lanes} x {element}>"

    def _addresses(self, view: View) -> Iterator[str]:
        """Of each lane. The views come in the order of the task's addresses."""
        start, stride, lanes = next(self._starts), view.strides[-1], range(self._lanes)
        return (self.emit.moved(start, (self._column + n) * stride, _word(view)) for n in lanes)

    def _load(self, view: View) -> str:
        emit, word, sources, bits = self.emit, _word(view), self._addresses(view), "poison"
        if view.strides[-1] == 1:
            return emit(f"load {self._of(word)}, ptr {next(sources)}, align 1")
        for lane, source in enumerate(sources):
            one = emit(f"load {word}, ptr {source}")
            bits = emit(f"insertelement {self._of(word)} {bits}, {word} {one}, i32 {lane}")
        return bits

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
        emit = self.emit
        if dtype is torch.bool:
            return emit(f"zext {self._test('une', value)} to {self._of('i8')}")
        self._nans = emit(f"or {self._test('uno', value)}, {self._nans}")
        bits = emit(f"bitcast {self._floats} {value} to {self._words}")
        if dtype is torch.float32:
            return bits
        is_odd = self._with("and", self._with("lshr", bits, 16), 1)
        raised = emit(f"add {self._words} {self._with('add', bits, 0x7FFF)}, {is_odd}")
        return emit(f"trunc {self._words} {self._with('lshr', raised, 16)} to {self._of('i16')}")
