"""Whether each host function of a binary can run, and how. This does not import torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ttrt.errors import UnsupportedError, located
from ttrt.ir.program import Binary, HostFunction, Op, Program
from ttrt.ir.types import Layout

if TYPE_CHECKING:
    from ttrt.executor.host.preparing import Code


class HostCall(NamedTuple):
    """A `cpu` op. It runs from its text if it can, and otherwise from the binary's library."""

    op: Op
    code: "Code | None"
    why_not: str  # Why there is no `code`.
    has_library: bool

    @property
    def needs_native_code(self) -> bool:
        return self.code is None and self.has_library

    @property
    def unsupported(self) -> str | None:
        """Why no flag can make it run."""
        return self.why_not if self.code is None and not self.has_library else None

    def require_runnable(self, allow_native_code: bool) -> None:
        if self.unsupported:
            raise UnsupportedError(self.unsupported)
        if self.needs_native_code and not allow_native_code:
            raise UnsupportedError(
                f"{self.why_not}. That leaves the native code in the binary. If you trust the "
                "file, pass --allow-native-code, or allow_native_code=True to open_mesh"
            )


def host_calls(binary: Binary, program: Program | None = None) -> list[HostCall]:
    """The `cpu` ops of a binary, or of one program and all that it calls."""
    programs = binary.programs if program is None else binary.reachable(program)
    return [
        host_call(op, each, binary.host_functions)
        for each in programs
        for op in each.ops
        if op.name == "cpu" and not op.unsupported
    ]


def require_runnable(binary: Binary, program: Program, allow_native_code: bool) -> None:
    for call in host_calls(binary, program):
        with located(call.op):
            call.require_runnable(allow_native_code)


def host_call(op: Op, program: Program, functions: Mapping[str, HostFunction]) -> HostCall:
    for ref in (*op.operands, *op.results):
        if ref.type.on_device or ref.type.layout is not Layout.ROW_MAJOR:
            why_not = f"a host function takes row-major host tensors, not {ref.type}"
            return HostCall(op, None, why_not, has_library=False)
    has_library = op.fields.get("dylib_id") in program.libraries
    function = functions.get(op.fields.get("func_name", ""))
    if function is None:
        return HostCall(op, None, "the file has no text for its host function", has_library)
    from ttrt.executor.host.preparing import prepare  # LLVM is slow to import.

    code = prepare(function)
    if isinstance(code, Program):
        code = _mismatch(op, code) or code
    if isinstance(code, str):
        return HostCall(op, None, f"its host function cannot run from text: {code}", has_library)
    return HostCall(op, code, "", has_library)


def _mismatch(op: Op, function: Program) -> str | None:
    """The compiler drops the signs of a host function's integers, so those may differ."""
    for given, declared in ((op.operands, function.inputs), (op.results, function.outputs)):
        if len(given) != len(declared):
            return f"it has {len(declared)} tensors where the call has {len(given)}"
        for ours, theirs in zip(given, declared, strict=True):
            kinds = {(r.type.volume, r.dtype.bits, r.dtype.is_float) for r in (ours, theirs)}
            if len(kinds) > 1:
                return f"it has {theirs.type} where the call has {ours.type}"
    return None
