"""Write a C function of one pointer in LLVM's text, for this CPU. It starts far sooner than numba.

The pointer is to a task: an array of 64-bit fields, which threads can share. Before the
function's own come two: how much of the work has been taken, and whether it gave up.
"""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import llvmlite.binding as llvm

TAKEN, GAVE_UP, FIRST_FIELD = range(3)


def _operator(name: str) -> Callable[["Integer", "Integer | int"], "Integer"]:
    return lambda a, b: Integer(a.emit, a.emit(f"{name} i64 {a}, {b}"))


class Integer:
    """A value that is known only when the function runs, and is not negative."""

    def __init__(self, emit: "Assembler", name: str) -> None:
        self.emit, self._name = emit, name

    __add__, __sub__, __mul__ = _operator("add"), _operator("sub"), _operator("mul")
    __floordiv__, __mod__ = _operator("udiv"), _operator("urem")

    def __lt__(self, other: "Integer | int") -> str:
        return self.emit(f"icmp slt i64 {self}, {other}")

    def at_most(self, other: "Integer | int") -> "Integer":
        return Integer(self.emit, self.emit(f"call i64 @llvm.smin.i64(i64 {self}, i64 {other})"))

    def __str__(self) -> str:
        return self._name


class Assembler:
    def __init__(self) -> None:
        self._numbers = count()
        self._cells: list[str] = []
        self._lines: list[str] = []

    def __call__(self, instruction: str) -> str:
        """Add an instruction, and give the name of its value."""
        self.do(f"{(name := self._name())} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def cell(self, type: str, value: str | None = None) -> str:
        """The address of a variable, on the thread's own stack."""
        self._cells.append(f"{(name := self._name())} = alloca {type}, align 64")
        if value:
            self.do(f"store {type} {value}, ptr {name}")
        return name

    def add_product(self, cell: str, lanes: int, a: str, b: str) -> None:
        """To a variable that is a vector of floats."""
        type = f"<{lanes} x float>"
        terms = ", ".join(f"{type} {term}" for term in (a, b, self(f"load {type}, ptr {cell}")))
        total = self(f"call {type} @llvm.fmuladd.v{lanes}f32({terms})")
        self.do(f"store {type} {total}, ptr {cell}")

    def moved(self, address: str, elements: Integer | int, type: str = "float") -> str:
        return self(f"getelementptr {type}, ptr {address}, i64 {elements}")

    def integer(self, value: object) -> Integer:
        return Integer(self, str(value))

    def field(self, index: Integer | int) -> Integer:
        slot = self.moved("%task", index + FIRST_FIELD, "i64")
        return Integer(self, self(f"load i64, ptr {slot}"))

    def address(self, index: Integer | int) -> str:
        return self(f"inttoptr i64 {self.field(index)} to ptr")

    def give_up_if(self, test: str) -> None:
        """It goes on, but its caller will not use the result."""
        with self.when(test):
            self.do(f"store i64 1, ptr {self.moved('%task', GAVE_UP, 'i64')}")

    @contextmanager
    def when(self, test: str) -> Iterator[None]:
        body, end = self._name(), self._name()
        self.do(f"br i1 {test}, label {body}, label {end}\n{body[1:]}:")
        yield
        self.do(f"br label {end}\n{end[1:]}:")

    @contextmanager
    def loop(self, stop: Integer | int, step: int = 1) -> Iterator[Integer]:
        counter = self.cell("i64", "0")
        with self._counting(f"load i64, ptr {counter}", stop) as index:
            yield index
            self.do(f"store i64 {index + step}, ptr {counter}")

    @contextmanager
    def shared_loop(self, stop: Integer | int, step: int = 1) -> Iterator[Integer]:
        """Each index goes to the first thread that asks for it."""
        with self._counting(f"atomicrmw add ptr %task, i64 {step} monotonic", stop) as index:
            yield index

    def compiled(self) -> Any:
        """Only its variables are optimized, into registers. Other passes would only take time."""
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
        )
        lines = "define void @work(ptr %task) nounwind {", *self._cells, *self._lines, "ret void }"
        module = llvm.parse_assembly("\n".join(lines))
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        function: Any = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("work"))
        function.engine = engine  # The code lives as long as the engine.
        return function

    @contextmanager
    def _counting(self, next_index: str, stop: Integer | int) -> Iterator[Integer]:
        top, body, end = self._name(), self._name(), self._name()
        self.do(f"br label {top}\n{top[1:]}:")
        index = Integer(self, self(next_index))
        self.do(f"br i1 {index < stop}, label {body}, label {end}\n{body[1:]}:")
        yield index
        self.do(f"br label {top}\n{end[1:]}:")

    def _name(self) -> str:
        return f"%v{next(self._numbers)}"
