"""StableHLO modules: parse one, inline its calls, and give each op a label of its own.

The compiler copies an op's location to the ops that it becomes. JAX gives the same location to
every pass through a line, so a label, `name#17`, is what tells the layers of a model apart.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from jax.extend.mlir import ir
from jax.interpreters import mlir

from ttrt import limits
from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.stablehlo.guards import require_within_limits

LABEL = re.compile(r'"([^"]*#\d+)"\(')
NUMBER = "ttrt.number"
"""The attribute by which an op is known in another copy of its module."""
CONTROL = ("stablehlo.while", "stablehlo.case", "stablehlo.if", "sdy.manual_computation")
_NAME = re.compile(r'(?<![\w)] at )"((?:[^"\\]|\\.)*)"(?!:\d)')
_FRAME = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+)')
_LIBRARY = re.compile(r"[/\\](?:site|dist)-packages[/\\]|^<")
_FRAMEWORK = re.compile(r"-packages[/\\](?:torch|jax)[/\\]|ttrt[/\\]frameworks[/\\]")
_SYMBOL = re.compile(r'@("[^"]*"|[\w.$]+)')
_CALLING = ("func.call", "stablehlo.composite", "stablehlo.custom_call", "ttcore.load_cached")
_CALLEE_KEYS = ("callee", "decomposition", "called_computations")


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
    require_within_limits(text)
    context = mlir.make_ir_context()
    context.allow_unregistered_dialects = True
    with context, ir.Location.unknown():
        try:
            yield _module(text, file)
        except ir.MLIRError as error:
            reason = " ".join(str(error).split()).partition("error: ")[2] or str(error)
            reason = re.sub(r'"[^"]*":(\d+):(\d+):', r"line \1, column \2:", reason)
            raise Error(f"this is not valid StableHLO: {abridged(reason, 240)}") from error


def _module(text: str, file: str) -> Any:
    with suppress(ir.MLIRError):
        if (op := ir.Operation.parse(text, source_name=file).operation).name == "builtin.module":
            return op
    # Only this parser puts a module around bare functions, and it takes no file name.
    wrapped = str(ir.Module.parse(text).operation.get_asm(enable_debug_info=True))
    name = str(ir.StringAttr.get(file))
    return ir.Operation.parse(wrapped.replace('loc("-":', f"loc({name}:")).operation


def verified_text(module: Any) -> str:
    module.verify()
    return str(module.get_asm(enable_debug_info=True, assume_verified=True))


def children(op: Any) -> list[Any]:
    blocks = (block for region in op.regions for block in region.blocks)
    return [child.operation for block in blocks for child in block.operations]


def descendants(op: Any) -> Iterator[Any]:
    for child in children(op):
        yield child
        yield from descendants(child)


def producer(value: Any) -> Any:
    """The op whose result it is, or None for an argument."""
    return None if isinstance(value.owner, ir.Block) else value.owner.operation


def values_of(values: Iterable[Any]) -> list[Any]:
    """Arguments and results as plain values, in which form they can be keys."""
    return list(map(ir.Value, values))


def used_values(op: Any) -> list[Any]:
    """Its operands, and the values from outside it that its regions use."""
    used = values_of(op.operands)
    if inner := dict.fromkeys(descendants(op)):
        for value in values_of(each for user in inner for each in user.operands):
            owner = producer(value) or value.owner.owner.operation
            used += [] if owner == op or owner in inner else [value]
    return used


def names_in(attributes: Any) -> list[str]:
    """Of an op's attributes, which JAX 0.8 does not give as a mapping, or of a dict."""
    if isinstance(attributes, dict):
        return list(attributes)
    return [attributes[at].name for at in range(len(attributes))]


def stated(attributes: Any, name: str) -> Any:
    return attributes[name] if name in attributes else None  # noqa: SIM401


def target_of(op: Any) -> str:
    """What a custom call calls."""
    return op.attributes["call_target_name"].value if op.name == "stablehlo.custom_call" else ""


def constant_of(op: Any) -> Any:
    """The attribute that holds a constant's values. JAX's bindings cannot give complex ones."""
    if op is None or op.name != "stablehlo.constant" or "complex" in str(op.result.type):
        return None
    return op.attributes["value"]


def add_op(
    before: Any,
    name: str,
    operands: Sequence[Any],
    attributes: dict[str, Any],
    results: Sequence[Any] | None = None,
    regions: int = 0,
) -> Any:
    """A new op, with the location of another. By default its results are like its operands."""
    types = [each.type for each in operands] if results is None else list(results)
    with ir.InsertionPoint(before), before.location:
        return ir.Operation.create(
            name, types, list(operands), attributes, regions=regions
        ).operation


def replace(op: Any, values: Sequence[Any]) -> None:
    if [each.type for each in op.results] != [each.type for each in values]:
        raise Error(f"the results of {target_of(op) or op.name} do not fit its operands")
    for result, value in zip(op.results, list(values), strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def splice(holder: Any, operands: Sequence[Any], before: Any) -> list[Any]:
    """Move the ops of `holder`'s body before another op. Returns the values that it returned."""
    for argument, operand in zip(holder.regions[0].blocks[0].arguments, operands, strict=True):
        argument.replace_all_uses_with(operand)
    *body, returning = children(holder)
    for op in body:
        op.move_before(before)
    return list(returning.operands)


def copy_ops(ops: Sequence[Any], copies: dict[Any, Any]) -> None:
    """Copy the ops to the insertion point, using the values in `copies` and adding their own."""
    for op in ops:
        copy = op.clone().operation
        for user in (copy, *descendants(copy)):
            for at, value in enumerate(list(user.operands)):
                user.operands[at] = copies.get(ir.Value(value), value)
        copies.update(zip(map(ir.Value, op.results), copy.results, strict=True))


def fill(
    block: Any, ops: Sequence[Any], arguments: Sequence[Any], results: Sequence[Any], ending: str
) -> None:
    """Give an empty block copies of `ops`, in which its own arguments stand for `arguments`."""
    copies = dict(zip(values_of(arguments), block.arguments, strict=True))
    with ir.InsertionPoint(block):
        copy_ops(ops, copies)
        ir.Operation.create(ending, operands=[copies[ir.Value(each)] for each in results])


def drop_dead_ops(function: Any) -> None:
    for op in reversed(list(descendants(function))):
        if op.results and not any(next(each.uses, None) for each in op.results):
            op.erase()


def port_attributes(function: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """The type and attributes of each argument, and then of each result. Changes are kept."""
    signature = function.attributes["function_type"].value
    for side, types in (("arg_attrs", signature.inputs), ("res_attrs", signature.results)):
        listed = stated(function.attributes, side) or [()] * len(types)
        found = [{each.name: each.attr for each in attributes} for attributes in listed]
        yield from zip(types, found, strict=True)
        if side in function.attributes or any(found):
            function.attributes[side] = ir.ArrayAttr.get([ir.DictAttr.get(x) for x in found])


def symbols_in(function: Any) -> list[str]:
    ops = (op.attributes for op in descendants(function) if op.name in _CALLING)
    texts = (str(each[key]) for each in ops for key in _CALLEE_KEYS if key in each)
    return list(dict.fromkeys(name.strip('"') for text in texts for name in _SYMBOL.findall(text)))


def functions(module: Any) -> dict[str, Any]:
    return {
        op.attributes["sym_name"].value: op for op in children(module) if op.name == "func.func"
    }


def roots(functions: dict[str, Any]) -> list[str]:
    """Those that nothing calls, with main first. Private ones count if there is no other."""
    called = {x for name, op in functions.items() for x in symbols_in(op) if x != name}
    found = [name for name, op in functions.items() if name not in called and children(op)]
    public = [name for name in found if not is_private(functions[name])]
    return sorted(public or found, key="main".__ne__)


def reached(functions: dict[str, Any], root: str) -> list[str]:
    """A function and all that it calls."""
    found = {root: None}
    for name in (pending := [root]):
        fresh = [x for x in symbols_in(functions[name]) if x in functions and x not in found]
        found.update(dict.fromkeys(fresh))
        pending += fresh
    return pending


def is_private(function: Any) -> bool:
    return "private" in str(stated(function.attributes, "sym_visibility"))


def main_function(module: Any) -> Any:
    return functions(module)["main"]


def inline_calls(module: Any, *, composites: bool = False, root: Any = None) -> None:
    """Put the callee's ops in the place of each call in main, and of each composite if asked."""
    callees, main = functions(module), root or main_function(module)
    named_by = {"func.call": "callee"} | (
        {"stablehlo.composite": "decomposition"} if composites else {}
    )
    if _inlined_size(main, callees, named_by, {}) > limits.OPS:
        raise Error(f"its calls expand past the limit of {limits.OPS:,} ops")
    while calls := [op for op in descendants(main) if op.name in named_by]:
        first_calls: dict[str, Sequence[tuple[str, int]]] = {}
        for call in calls:
            name = call.attributes[named_by[call.name]].value
            first = first_calls.setdefault(name, origin_of(str(call.location)).frames)
            inline(call, callees[name], first)


def _inlined_size(
    function: Any,
    callees: dict[str, Any],
    named_by: dict[str, str],
    sizes: dict[str, int],
    depth: int = 0,
) -> int:
    if depth > limits.CALL_DEPTH:
        raise UnsupportedError(f"its functions call themselves, or more than {depth - 1} deep")
    size = 0
    for op in descendants(function):
        name = op.attributes[named_by[op.name]].value if op.name in named_by else None
        if name is not None and name not in sizes:
            sizes[name] = _inlined_size(callees[name], callees, named_by, sizes, depth + 1)
        size += 1 if name is None else 1 + sizes[name]
    return size


def inline(call: Any, callee: Any, first_call: Sequence[tuple[str, int]] = ()) -> None:
    copy = callee.clone(ip=ir.InsertionPoint(call)).operation
    if not children(copy):
        raise UnsupportedError(f"the function {callee.attributes['sym_name']} has no body")
    for op in descendants(copy):
        # JAX 0.8 lowers a library function once, with the frames of whoever called it first.
        stale = first_call and origin_of(str(op.location)).frames[:1] == first_call[:1]
        # The compiler replaces a composite whole, so its line is the one to report.
        whole = stale or call.name != "func.call"
        op.location = call.location if whole else ir.Location.callsite(op.location, [call.location])
        if NUMBER in call.attributes:
            op.attributes[NUMBER] = call.attributes[NUMBER]
    replace(call, splice(copy, call.operands, call))
    copy.erase()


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


def drop_unused_functions(module: Any, root: Any = None) -> None:
    found = functions(module)
    for name in found.keys() - set(
        reached(found, (root or found["main"]).attributes["sym_name"].value)
    ):
        found[name].erase()


def labelled(text: str, file: str = "-", origin: Callable[[str], Origin] = origin_of) -> str:
    """The module as it is given to the compiler."""
    with parsed(text, file) as module:
        label_ops(module, origin)
        drop_unused_functions(module)
        return str(module.get_asm(enable_debug_info=True))
