"""Some ops of a source, as a module of their own that the compiler can be given."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from jax.extend.mlir import ir

from ttrt.stablehlo import module as modules
from ttrt.stablehlo.program import Source, is_hint, mesh_axes


def excerpt(
    source: Source, roots: Sequence[int], others: Collection[int], *, labelled: bool
) -> str:
    """A module that returns the results of the ops `roots`, with those of `others` that they need.

    Ops are given by number. Whatever else they read becomes an argument.
    """
    with modules.parsed(source.text, source.name) as module:
        ops = modules.number_ops(module, label=labelled)
        main = modules.main_function(module)
        numbers, arguments = _needed(ops, roots, others)
        chosen = [ops[number] for number in sorted(numbers)]
        results = [value for number in dict.fromkeys(roots) for value in ops[number].results]
        manual = next(filter(None, map(_manual_computation_around, chosen)), None)
        with ir.InsertionPoint(main):
            if manual is not None:
                block = _manual_main(manual, mesh_axes(module), arguments, results)
            else:
                block = _main([each.type for each in arguments], [each.type for each in results])
        with ir.InsertionPoint(block):
            copies = _copied(chosen, dict(zip(arguments, block.arguments, strict=True)))
            ending = "func.return" if manual is None else "sdy.return"
            ir.Operation.create(ending, operands=[copies[ir.Value(each)] for each in results])
        main.erase()
        modules.drop_unused_functions(module)
        return str(module.get_asm(enable_debug_info=True))


def _needed(
    ops: Sequence[Any], roots: Sequence[int], others: Collection[int]
) -> tuple[set[int], list[Any]]:
    """The numbers of the ops to copy, and the values that those take from outside."""
    outside: dict[Any, None] = {}
    found, pending = set(roots), list(roots)
    for number in pending:
        op = ops[number]
        inner = list(modules.descendants(op))
        used: list[Any] = [ir.Value(each) for user in (op, *inner) for each in user.operands]
        for value in used:
            is_argument = isinstance(value.owner, ir.Block)
            owner: Any = (value.owner.owner if is_argument else value.owner).operation
            if owner == op or owner in inner:
                continue
            at = None if is_argument else owner.attributes[modules.NUMBER].value
            if at is None or not (at in others or is_hint(owner) or not owner.operands):
                outside[value] = None
            elif at not in found:
                found.add(at)
                pending.append(at)
    return found, list(outside)


def _copied(ops: Sequence[Any], copies: dict[Any, Any]) -> dict[Any, Any]:
    """Copy the ops to the insertion point. Returns `copies`, with their results added."""
    for op in ops:
        copy = op.clone().operation
        for user in (copy, *modules.descendants(copy)):
            del user.attributes[modules.NUMBER]
            for at, value in enumerate(list(user.operands)):
                user.operands[at] = copies.get(ir.Value(value), value)
        copies.update(zip(map(ir.Value, op.results), copy.results, strict=True))
    return copies


def _main(inputs: Sequence[Any], outputs: Sequence[Any], **attributes: Any) -> Any:
    """Add a function main, and return its empty body."""
    attributes["sym_name"] = ir.StringAttr.get("main")
    attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))
    function = ir.Operation.create("func.func", attributes=attributes, regions=1)
    return function.regions[0].blocks.append(*inputs)


def _manual_computation_around(op: Any) -> Any:
    while op is not None and op.name != "sdy.manual_computation":
        op = op.parent
    return op


def _manual_main(
    manual: Any, meshes: dict[str, dict[str, int]], arguments: Sequence[Any], results: Sequence[Any]
) -> Any:
    """Add a main whose arguments stack each device's along dimension 0. Returns a device's body."""
    mesh = next(name for name in meshes if name in str(manual.attributes["out_shardings"]))
    axes = re.findall(r'"([^"]*)"', str(manual.attributes["manual_axes"]))
    stacked = ", ".join(f'"{axis}"' for axis in axes)

    def whole(value: Any) -> Any:
        shape = list(value.type.shape)
        for axis in axes if shape else ():
            shape[0] *= meshes[mesh][axis]
        return ir.RankedTensorType.get(shape, value.type.element_type)

    def shardings(values: Sequence[Any]) -> list[str]:
        dims = (
            [f"{{{stacked}}}", *["{}"] * value.type.rank][: value.type.rank] for value in values
        )
        return [f"<{mesh}, [{', '.join(each)}]>" for each in dims]

    def of_function(values: Sequence[Any]) -> Any:
        entries = (f"{{sdy.sharding = #sdy.sharding{each}}}" for each in shardings(values))
        return ir.Attribute.parse(f"[{', '.join(entries)}]")

    def of_op(values: Sequence[Any]) -> Any:
        return ir.Attribute.parse(f"#sdy.sharding_per_value<[{', '.join(shardings(values))}]>")

    inputs, outputs = list(map(whole, arguments)), list(map(whole, results))
    body = _main(inputs, outputs, arg_attrs=of_function(arguments), res_attrs=of_function(results))
    attributes = {
        "in_shardings": of_op(arguments),
        "out_shardings": of_op(results),
        "manual_axes": manual.attributes["manual_axes"],
    }
    with ir.InsertionPoint(body):
        op = ir.Operation.create(manual.name, outputs, list(body.arguments), attributes, regions=1)
        ir.Operation.create("func.return", operands=list(op.results))
    return op.regions[0].blocks.append(*(each.type for each in arguments))
