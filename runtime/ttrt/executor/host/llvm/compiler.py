"""LLVM IR to machine code in this process. Each module has its own context, for threads' sake."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import llvmlite.binding as llvm

from ttrt.errors import Error
from ttrt.executor.host.llvm.guards import DECLARATIONS, RUNTIME

_FIRST_USE = threading.Lock()


def is_valid(ir: str) -> bool:
    with _parsed(ir) as module:
        try:
            module.verify()
        except RuntimeError:
            return False
    return True


def compile_ir(ir: str, *, optimize: bool) -> llvm.ExecutionEngine:
    """The code lives as long as the engine. Like upstream's, it is for any CPU of the family."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(jit=True, opt=2 if optimize else 0)
    with _parsed(ir) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        if optimize:
            tuning = llvm.create_pipeline_tuning_options(speed_level=1)
            tuning.loop_unrolling = False
            builder = llvm.create_pass_builder(machine, tuning)
            builder.getModulePassManager().run(module, builder)
        engine = llvm.create_mcjit_compiler(module, machine)
        try:
            _require_symbols(module)
            engine.finalize_object()
        finally:
            engine.remove_module(module)
    return engine


@contextmanager
def _parsed(ir: str) -> Iterator[llvm.ModuleRef]:
    """Left to the garbage collector, a context could be freed before its module."""
    with llvm.create_context() as context, llvm.parse_assembly(ir, context) as module:
        yield module


def runtime() -> llvm.ExecutionEngine:
    """The guards' own functions. All that is compiled after this can call them."""
    with _FIRST_USE:
        return _runtime()


@cache
def _runtime() -> llvm.ExecutionEngine:
    engine = compile_ir(RUNTIME, optimize=False)
    for name in re.findall(r"@(ttrt\.\w+)", DECLARATIONS):
        llvm.add_symbol(name, engine.get_function_address(name))
    return engine


def _require_symbols(module: llvm.ModuleRef) -> None:
    """LLVM would end the process over a function that the C library lacks."""
    for name in (function.name for function in module.functions if function.is_declaration):
        if not name.startswith("llvm.") and not llvm.address_of_symbol(name):
            raise Error(f"this machine's C library has no {name}")
