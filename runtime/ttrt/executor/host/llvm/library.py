"""The functions and globals of a host module, each read when it is first needed."""

from ttrt.errors import Error
from ttrt.executor.host.llvm.guards import BUFFERS
from ttrt.executor.host.llvm.reading import read_function, read_global
from ttrt.executor.host.llvm.records import Function, Global
from ttrt.formats.mlir.syntax import Module


class Library:
    def __init__(self, module: Module) -> None:
        self._module, self._symbols = module, module.host_symbols
        if len(self._symbols) >= BUFFERS:
            raise Error(f"its module is past the limit of {BUFFERS:,} symbols")
        self._numbers = {name: number for number, name in enumerate(self._symbols, start=1)}
        self._functions: dict[str, Function] = {}
        self._globals: dict[str, Global] = {}

    def number(self, name: str) -> int:
        """What stands for a symbol in the IR: in a function's name, or as a global's buffer."""
        return self._numbers[name]

    def function(self, name: str) -> Function | None:
        """None if the module only declares it."""
        op = self._symbols.get(name)
        is_defined = op and op.name == "llvm.func" and op.regions and op.regions[0].blocks
        if is_defined and name not in self._functions:
            self._functions[name] = read_function(self._module, name)
        return self._functions.get(name)

    def constant(self, name: str) -> Global | None:
        op = self._symbols.get(name)
        if name not in self._globals and op and op.name == "llvm.mlir.global":
            self._globals[name] = read_global(self._module, name)
        return self._globals.get(name)
