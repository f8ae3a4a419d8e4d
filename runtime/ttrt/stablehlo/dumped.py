"""From StableHLO or VHLO as it is dumped, to the one form that XLA and the compiler both take.

That form is a module with a function main, whose shardings are Shardy's, and which has no attribute
of the compiler's own dialects.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from jax.extend.mlir import ir, passmanager
from jax.extend.mlir.dialects import stablehlo

from ttrt.errors import Error, abridged
from ttrt.formats.mlir.dumps import Dump, placed
from ttrt.formats.mlir.stages import STABLEHLO, VHLO
from ttrt.stablehlo import gspmd, shardy
from ttrt.stablehlo import module as modules

MARK = "tt.mark_argument"
_PACKED_BOOLEANS = re.compile(r'dense<"0x((?:[0-9A-Fa-f]{2})+)"> : tensor<((?:\d{1,13}x){0,24})i1>')
_BLOB = re.compile(r'\s([\w.]++): "0x\w{8}(\w*+)"')  # Its first four bytes give an alignment.
_OLDER_LIST = re.compile(
    r"\b(slice_sizes|\w*dimensions|permutation|(?:start|limit)_indices|\w*strides|\w+_dilations?)"
    r" = dense<\[?([\d, ]*)\]?> : tensor<(\d\d?)xi64>"
)
_OWN_ATTRIBUTE = re.compile(r"#tt(?:core|ir|nn)?[.<]")
_GSPMD = re.compile(r"mhlo\.sharding|mhlo\.copy|SPMDShardToFullShape|xla\.sdy\.meshes")
# Until the shapes are made a device's, these only say where a value lies.
_RESHARDING = re.compile(r"sdy\.(all_\w+|reduce_scatter|collective_permute|reshard)")
_MODULE_ATTRIBUTES = ("sym_name", "mhlo.num_", "mhlo.frontend_attributes")


class Entry(NamedTuple):
    """A function that nothing calls, as a module of its own."""

    name: str
    text: str


def entries(text: str, file: str = "-") -> list[Entry]:
    """At least one, with main first. Ops with no location get their line in `file`."""
    with as_dumped(text, file) as whole:
        found = []
        for name, module in _separated(whole):
            if _GSPMD.search(text):
                gspmd.to_shardy(module)
            if "sdy." in text or "arith.constant" in text:
                _drop_passing_forms(module)
            if _OWN_ATTRIBUTE.search(text):
                _drop_own_attributes(module)
            found.append(Entry(name, modules.verified_text(module)))
    if not found:
        raise Error("it has no function with a body")
    return sorted(found, key=lambda entry: entry.name != "main")


def entries_of(dumps: Sequence[Dump], file: str) -> list[Entry]:
    if (stage := dumps[0].stage) not in (VHLO, STABLEHLO, None):
        raise Error(f"this is {stage}, a later stage than StableHLO; take the dump named shlo")
    return [entry for dump in dumps for entry in entries(placed([dump]), file)]


def chosen(found: Sequence[Entry], function: str | None) -> Entry:
    """The entry of that name or number, or else the first."""
    for number, entry in enumerate(found):
        if function in (None, entry.name, str(number)):
            return entry
    names = ", ".join(f"{number} ({entry.name})" for number, entry in enumerate(found))
    raise Error(f"it has no function {function!r}; try {abridged(names)}")


def _with_plain_constants(text: str) -> str:
    blobs = dict(_BLOB.findall(text.rpartition("{-#")[2])) if "{-#" in text else {}

    def inlined(use: re.Match[str]) -> str:
        return f'dense<"0x{blobs[use[1]]}">' if use[1] in blobs else use[0]

    text = _OLDER_LIST.sub(_as_array, text)
    return _PACKED_BOOLEANS.sub(_unpacked, re.sub(r"dense_resource<([\w.]+)>", inlined, text))


def _as_array(attribute: re.Match[str]) -> str:
    """Until 2024, StableHLO held such a list as a tensor."""
    name, listed, count = attribute.groups()
    numbers = listed if "," in listed else ", ".join([listed] * int(count))
    return f"{name} = array<i64{': ' * bool(numbers)}{numbers}>"


def _unpacked(constant: re.Match[str]) -> str:
    """Older releases of MLIR write eight booleans to a byte. Every release reads a list."""
    data, shape = bytes.fromhex(constant[1]), list(map(int, constant[2].split("x")[:-1]))
    if (count := math.prod(shape)) == 1 or len(data) != -(-count // 8):
        return constant[0]
    bits = np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little")
    listed = json.dumps(bits.astype(bool).reshape(shape).tolist())
    return f"dense<{listed}> : tensor<{constant[2]}i1>"


@contextmanager
def as_dumped(text: str, file: str) -> Iterator[Any]:
    """The module, with no change but what it takes to be read as StableHLO."""
    with modules.parsed(_with_plain_constants(text), file) as module:
        if "vhlo." in text:
            stablehlo.register_stablehlo_passes()
            newest = f"vhlo-to-version{{target={stablehlo.get_current_version()}}}"
            passes = f"builtin.module({newest},vhlo-legalize-to-stablehlo)"
            passmanager.PassManager.parse(passes).run(module)
        yield module


def _separated(outer: Any) -> Iterator[tuple[str, Any]]:
    """Each entry's name, and a module in which it is main."""
    functions = modules.functions(outer)
    others = modules.children(outer)
    meshes = [op for op in others if op.name == "sdy.mesh"]
    for root in modules.roots(functions):
        needed = modules.reached(functions, root)
        module = ir.Module.create(outer.location)
        for name in filter(
            lambda x: x.startswith(_MODULE_ATTRIBUTES), modules.names_in(outer.attributes)
        ):
            module.operation.attributes[name] = outer.attributes[name]
        with ir.InsertionPoint(module.body):
            copies = [op.clone().operation for op in (*meshes, *(functions[x] for x in needed))]
        if root != "main" and "main" in needed:
            ir.SymbolTable.replace_all_symbol_uses("main", "main.called", module.operation)
            ir.SymbolTable.set_symbol_name(
                modules.functions(module.operation)["main"], "main.called"
            )
        main = copies[len(meshes)]
        ir.SymbolTable.set_symbol_name(main, "main")
        if modules.is_private(main):
            del main.attributes["sym_visibility"]
        yield root, module.operation
    for op in others:
        if op.name in ("builtin.module", "ttcore.device_module"):
            yield from _separated(op)


def _drop_passing_forms(module: Any) -> None:
    """Undo what only exists between two passes."""
    for op in reversed(list(modules.descendants(module))):
        if _RESHARDING.fullmatch(op.name):
            modules.replace(op, op.operands)
        elif op.name in ("sdy.constant", "arith.constant") and _is_tensor(op.result):
            value = {"value": op.attributes["value"]}
            constant = modules.add_op(op, "stablehlo.constant", [], value, results=[op.result.type])
            modules.replace(op, constant.results)
        elif op.name == shardy.MANUAL and not shardy.manual_axes(op):
            modules.replace(op, modules.splice(op, op.operands, op))


def _is_tensor(value: Any) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _drop_own_attributes(module: Any) -> None:
    """What they say of main's arguments and results is kept, in the form that front ends use."""
    main = modules.main_function(module)
    first, *_, last = modules.children(main) * 2
    values = [*main.regions[0].blocks[0].arguments, *last.operands]
    for at, (_, attributes) in enumerate(modules.port_attributes(main)):
        is_input = at < len(values) - len(last.operands)
        status = str(attributes.get("ttcore.shard_status"))
        if "unsharded" in status:
            attributes.pop("sdy.sharding", None)
        elif "presharded" in status and (sharding := _manual_sharding(values[at], is_input)):
            attributes.setdefault("sdy.sharding", sharding)
        kind = re.search(r"<(\w+)>", str(attributes.get("ttcore.argument_type")))
        if is_input and kind:
            name = attributes.pop("ttir.name", ir.StringAttr.get(""))
            _mark(
                values[at],
                {"ttcore.argument_type": ir.StringAttr.get(kind[1]), "ttir.name": name},
                first,
            )
    for op in modules.descendants(module):
        ports = modules.port_attributes(op) if op.name == "func.func" else ()
        for _, attributes in ports:
            _keep_others(attributes)
        _keep_others(op.attributes)


def _keep_others(attributes: Any) -> None:
    for name in [name for name in modules.names_in(attributes) if name.startswith("tt")]:
        if _OWN_ATTRIBUTE.search(str(attributes[name])):
            del attributes[name]


def _manual_sharding(value: Any, is_input: bool) -> Any:
    """How a manual computation takes an argument, or gives a result."""
    if is_input:
        places = [(use.owner.operation, "in_shardings", use.operand_number) for use in value.uses]
    else:
        op = modules.producer(value)
        places = [(op, "out_shardings", ir.OpResult(value).result_number)] if op else []
    for op, side, at in places:
        if op.name == shardy.MANUAL:
            return ir.Attribute.parse(f"#sdy.sharding{shardy.shardings_in(op, side)[at]}")
    return None


def _mark(argument: Any, facts: dict[str, Any], before: Any) -> None:
    attributes = {
        "call_target_name": ir.StringAttr.get(MARK),
        "mhlo.frontend_attributes": ir.DictAttr.get(facts),
    }
    call = modules.add_op(before, "stablehlo.custom_call", [argument], attributes)
    call.location = argument.location
    argument.replace_all_uses_except(call.result, call)
