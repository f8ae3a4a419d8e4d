"""StableHLO modules: parse one, inline its calls, and give each op a label of its own.

The compiler copies an op's location to the ops that it becomes. JAX gives the same location to
every pass through a line, so a label, `name#17`, is what tells the layers of a model apart.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from ttrt.errors import Error, UnsupportedError, abridged, located
from ttrt.files import PathLike
from ttrt.formats.loader import read_flatbuffer

LABEL = re.compile(r'"([^"]*#\d+)"\(')
NUMBER = "ttrt.number"
"""The attribute by which an op is known in another copy of its module."""
_NAME = re.compile(r'(?<![\w)] at )"((?:[^"\\]|\\.)*)"(?!:\d)')
_FRAME = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+)')
_LIBRARY = re.compile(r"[/\\](?:site|dist)-packages[/\\]|^<")
_FRAMEWORK = re.compile(r"-packages[/\\](?:torch|jax)[/\\]|ttrt[/\\]frameworks[/\\]")
_SYMBOL = re.compile(r'@("[^"]*"|[\w.$]+)')
_LATER_STAGE = re.compile(r'ttcore\.device_module|= "tt(?:ir|nn)\.\w+"\(')
_MAX_CALL_DEPTH = 64


class Origin(NamedTuple):
    """Where an op comes from. Frames are (file, line), the innermost first."""

    name: str
    frames: Sequence[tuple[str, int]]

    @property
    def frame(self) -> tuple[str, int] | None:
        """The user's own line, or else that of the library that holds the model."""
        models = [frame for frame in self.frames if not _FRAMEWORK.search(frame[0])]
        own = [frame for frame in models if not _LIBRARY.search(frame[0])]
        return next(iter(own or models or self.frames), None)

    @property
    def place(self) -> str:
        """`file.py:47: ` to put before a message, or nothing."""
        return "{}:{}: ".format(*self.frame) if self.frame else ""


def origin_of(location: str) -> Origin:
    frames = [(file, int(line)) for file, line in _FRAME.findall(location) if file != "-"]
    names = _NAME.findall(_FRAME.sub("", location))
    scoped = [name for name in names if "/" in name]
    return Origin(next(iter(scoped or names), ""), frames)


@contextmanager
def parsed(text: str, file: str = "-") -> Iterator[Any]:
    """The module in `text`, with its context entered. Ops with no location get one in `file`."""
    if _LATER_STAGE.search(text):
        raise Error("this is a later stage than StableHLO; take the dump whose name begins shlo_")
    context = mlir.make_ir_context()
    context.allow_unregistered_dialects = True
    with context, ir.Location.unknown():
        try:
            module: Any = ir.Operation.parse(text, source_name=file)
            if "vhlo.func_v1" in text:
                artifact = stablehlo.serialize_portable_artifact_str(
                    text, stablehlo.get_current_version()
                )
                module = stablehlo.deserialize_portable_artifact(context, artifact)
        except (ir.MLIRError, ValueError) as error:
            reason = abridged(
                " ".join(str(error).split()).partition("error: ")[2] or str(error), 240
            )
            raise Error(f"this is not StableHLO that JAX can read: {reason}") from error
        yield module.operation


def children(op: Any) -> list[Any]:
    blocks = (block for region in op.regions for block in region.blocks)
    return [child.operation for block in blocks for child in block.operations]


def descendants(op: Any) -> Iterator[Any]:
    for child in children(op):
        yield child
        yield from descendants(child)


def functions(module: Any) -> dict[str, Any]:
    ops = [module] if module.name == "func.func" else children(module)
    return {op.attributes["sym_name"].value: op for op in ops if op.name == "func.func"}


def main_function(module: Any) -> Any:
    found = functions(module)
    public = [op for op in found.values() if "sym_visibility" not in op.attributes]
    if "main" not in found and len(public) != 1:
        raise Error("it has no function named main, so it is not clear which to take")
    main = found["main"] if "main" in found else public[0]
    if not children(main):
        raise Error("its main function has no body")
    return main


def inline_calls(module: Any, *, composites: bool = False) -> None:
    """Put the callee's ops in the place of each call in main, and of each composite if asked."""
    callees, main = functions(module), main_function(module)
    named_by = {"func.call": "callee"} | (
        {"stablehlo.composite": "decomposition"} if composites else {}
    )
    for _ in range(_MAX_CALL_DEPTH):
        calls = [op for op in descendants(main) if op.name in named_by]
        if not calls:
            return
        first_calls: dict[str, Sequence[tuple[str, int]]] = {}
        for call in calls:
            name = call.attributes[named_by[call.name]].value
            first = first_calls.setdefault(name, origin_of(str(call.location)).frames)
            _inline(call, callees[name], first)
    raise UnsupportedError("its functions call themselves")


def _inline(call: Any, callee: Any, first_call: Sequence[tuple[str, int]]) -> None:
    copy = callee.clone(ip=ir.InsertionPoint(call))
    if not children(copy):
        raise UnsupportedError(f"the function {callee.attributes['sym_name']} has no body")
    for argument, operand in zip(copy.regions[0].blocks[0].arguments, call.operands, strict=True):
        argument.replace_all_uses_with(operand)
    for op in descendants(copy):
        # JAX 0.8 lowers a library function once, with the frames of whoever called it first.
        stale = first_call and origin_of(str(op.location)).frames[:1] == first_call[:1]
        # The compiler replaces a composite whole, so its line is the one to report.
        whole = stale or call.name == "stablehlo.composite"
        op.location = call.location if whole else ir.Location.callsite(op.location, [call.location])
        if NUMBER in call.attributes:
            op.attributes[NUMBER] = call.attributes[NUMBER]
    *body, returning = children(copy)
    for op in body:
        op.move_before(call)
    for result, value in zip(call.results, returning.operands, strict=True):
        result.replace_all_uses_with(value)
    call.erase()
    copy.operation.erase()


def label_ops(module: Any, origin: Callable[[str], Origin] = origin_of) -> None:
    """Inline calls, and locate each op at `"name#number"(the user's line)`. Labels are kept."""
    inline_calls(module)
    ops = list(descendants(main_function(module)))
    if all(LABEL.search(str(op.location)) for op in ops):
        return
    for number, op in enumerate(ops):
        found = origin(str(op.location))
        line = ir.Location.file(*found.frame, 0) if found.frame else ir.Location.file("-", 0, 0)
        op.location = ir.Location.name(f"{found.name or op.name}#{number}", line)


def number_ops(module: Any, *, label: bool) -> list[Any]:
    """Inline calls, and give each op its position in the list that is returned."""
    (label_ops if label else inline_calls)(module)
    ops = list(descendants(main_function(module)))
    for number, op in enumerate(ops):
        op.attributes[NUMBER] = ir.IntegerAttr.get(ir.IndexType.get(), number)
    return ops


def drop_unused_functions(module: Any) -> None:
    unused, used = functions(module), [main_function(module)]
    del unused[used[0].attributes["sym_name"].value]
    for function in used:
        mentioned = _SYMBOL.findall(str(function)) if unused else []
        used += filter(None, (unused.pop(name.strip('"'), None) for name in mentioned))
    for function in unused.values():
        function.erase()


def labelled(text: str, file: str = "-", origin: Callable[[str], Origin] = origin_of) -> str:
    """The module as it is given to the compiler."""
    with parsed(text, file) as module:
        label_ops(module, origin)
        drop_unused_functions(module)
        return str(module.get_asm(enable_debug_info=True))


def read_text(path: PathLike) -> str:
    with located(os.fspath(path)):
        data = read_flatbuffer(path)
        if data.startswith(b"ML\xefR"):
            raise Error("this is MLIR bytecode; print it as text, with its locations")
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise Error("this is not StableHLO: it is not UTF-8 text") from None
