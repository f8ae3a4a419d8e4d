"""What a module says of a program apart from its ops: input names, host code and the system."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ttrt.errors import Error, located
from ttrt.formats.flatbuffers.schema import Record
from ttrt.formats.mlir.attributes import field_value
from ttrt.formats.mlir.scanner import STRING
from ttrt.formats.mlir.syntax import Argument, Module, Operation, ShapedType
from ttrt.formats.mlir.values import unquoted
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.ir.program import HostFunction, Program

_NAMED_LOCATION = re.compile(rf"loc\(\s*+({STRING})\s*+[()]")
_HOST_DIALECTS = {"llvm.func": "llvm", "func.func": "ttir"}


def input_names(function: Operation) -> tuple[str | None, ...]:
    """Each tensor argument's `ttir.name`, or else its location's. A name must be its alone."""
    names = [_name(stated, argument.location) for argument, stated in tensor_arguments(function)]
    uses = Counter(names)
    return tuple(name if uses[name] == 1 else None for name in names)


def input_kinds(function: Operation) -> tuple[str | None, ...]:
    return tuple(_kind(stated) for _, stated in tensor_arguments(function))


def tensor_arguments(function: Operation) -> list[tuple[Argument, dict[str, Any]]]:
    """Each with its attributes."""
    arguments = function.regions[0].arguments if function.regions else []
    attributes = function.attributes.get("arg_attrs")
    if not isinstance(attributes, list) or len(attributes) != len(arguments):
        attributes = [{}] * len(arguments)
    return [
        (argument, stated if isinstance(stated, dict) else {})
        for argument, stated in zip(arguments, attributes, strict=True)
        if isinstance(argument.type, ShapedType)
    ]


def _kind(attributes: dict[str, Any]) -> str | None:
    if "ttcore.kv_cache" in attributes:
        return "kv_cache"
    stated = getattr(attributes.get("ttcore.argument_type"), "text", None)
    return stated if stated in ("input", "parameter", "constant") else None


def _name(attributes: dict[str, Any], location: str) -> str | None:
    name = attributes.get("ttir.name")
    if name and isinstance(name, str):
        return str(name)
    named = _NAMED_LOCATION.match(location)
    return (unquoted(named[1]) or None) if named else None


def host_functions(
    module: Module, text: str, programs: Sequence[Program]
) -> dict[str, HostFunction]:
    """The host's module is parsed only if a program calls into it."""
    if not any(op.name == "cpu" for program in programs for op in program.ops):
        return {}
    return {
        f"{name}_helper": HostFunction(name, _HOST_DIALECTS[symbol.name], text)
        for name, symbol in module.host_symbols.items()
        if symbol.name in _HOST_DIALECTS
    }


def system(module: Module) -> Record | None:
    """The first `SystemDesc` of the file."""
    for operation in module.device_operations():
        if (stated := operation.attributes.get("ttcore.system_desc")) is not None:
            with located(f"{operation.place}: its system descriptor"):
                record: Record = field_value(stated, binary_schema().tables["SystemDesc"])
                if not record["chip_descs"]:
                    raise Error("it describes no chip")
                return record
    return None
