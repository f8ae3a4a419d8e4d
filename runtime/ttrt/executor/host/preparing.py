"""From the text of a host function to code that can run, once for each function."""

import threading
from functools import lru_cache

from ttrt.errors import Error
from ttrt.executor.host.llvm.function import Allowance
from ttrt.executor.host.llvm.library import Library
from ttrt.executor.host.llvm.linker import Linked, link
from ttrt.formats.mlir.parser import parse_module
from ttrt.formats.ttir.functions import read_host_function
from ttrt.ir.program import HostFunction, Program

Code = Linked | Program
"""Guarded LLVM IR, or the TTNN ops that stand for a TTIR function."""


def prepare(function: HostFunction) -> Code | str:
    """Its code, or the reason why it has none."""
    return _module(function.module).prepare(function)


class _HostModule:
    def __init__(self, text: str) -> None:
        self._module = parse_module(text)
        self._library, self._allowance = Library(self._module), Allowance()
        self._prepared: dict[str, Code | str] = {}
        self._lock = threading.Lock()

    def prepare(self, function: HostFunction) -> Code | str:
        with self._lock:
            if function.name not in self._prepared:
                try:
                    self._prepared[function.name] = self._translate(function)
                except Error as error:
                    self._prepared[function.name] = str(error)
            return self._prepared[function.name]

    def _translate(self, function: HostFunction) -> Code:
        if function.dialect == "llvm":
            return link(self._library, f"{function.name}_helper", self._allowance)
        return read_host_function(self._module.host_symbols[function.name])


_module = lru_cache(maxsize=4)(_HostModule)
