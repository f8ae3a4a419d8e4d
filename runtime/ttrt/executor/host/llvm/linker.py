"""Put a function together with all that it calls and reads, as one module of LLVM IR."""

from dataclasses import dataclass

from ttrt import limits
from ttrt.errors import Error, abridged
from ttrt.executor.host.llvm.compiler import is_valid
from ttrt.executor.host.llvm.function import Allowance, Translated, translate
from ttrt.executor.host.llvm.guards import DECLARATIONS
from ttrt.executor.host.llvm.library import Library
from ttrt.executor.host.llvm.records import Function, Global
from ttrt.executor.host.llvm.types import POINTER, VOID


@dataclass(eq=False)
class Linked:
    ir: str
    entry: str
    globals: dict[int, Global]  # By buffer number.


def link(library: Library, entry: str, allowance: Allowance) -> Linked:
    """`entry` has upstream's calling convention: it takes and returns arrays of tensors."""
    function = library.function(entry)
    if function is None:
        raise Error(f"its module does not define {abridged(entry)}")
    if function.parameters != [POINTER] or function.result not in (POINTER, VOID):
        raise Error(f"{abridged(entry)} does not take and return arrays of tensors")
    parts = _CallGraph(library, allowance).translate_from(function)
    declarations = sorted({line for part in parts for line in part.declarations})
    ir = "\n".join([DECLARATIONS, *declarations, *(part.text for part in parts)])
    if not is_valid(ir):  # The translation has checked all else.
        raise Error("it uses a value on a path that does not define it")
    return Linked(
        ir,
        f"function{library.number(entry)}",
        {number: constant for part in parts for number, constant in part.globals.items()},
    )


class _CallGraph:
    """Refuses recursion and deep calls, which bounds the native stack."""

    def __init__(self, library: Library, allowance: Allowance) -> None:
        self._library, self._allowance = library, allowance
        self._parts: list[Translated] = []
        self._heights: dict[str, int] = {}

    def translate_from(self, entry: Function) -> list[Translated]:
        self._visit(entry, [])
        return self._parts

    def _visit(self, function: Function, callers: list[str]) -> int:
        """Returns the length of the longest chain of calls that starts with `function`."""
        name = function.name
        if name in callers:
            raise Error(f"{abridged(name)} calls itself")
        if len(callers) + self._heights.get(name, 1) > limits.HOST_CALL_DEPTH:
            raise Error(f"its calls are past the limit of {limits.HOST_CALL_DEPTH} levels")
        if name not in self._heights:
            part = translate(function, self._library, self._allowance)
            self._parts.append(part)
            below = [self._visit(callee, [*callers, name]) for callee in part.callees]
            self._heights[name] = 1 + max(below, default=0)
        return self._heights[name]
