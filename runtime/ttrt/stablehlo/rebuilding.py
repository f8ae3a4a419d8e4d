"""Make a function of some of another's ops."""

import math
from collections.abc import Sequence
from typing import Any

from jax.extend.mlir import ir

from ttrt.stablehlo import module as modules
from ttrt.stablehlo import shardy


def rebuild(
    function: Any,
    ops: Sequence[Any],
    arguments: Sequence[Any],
    results: Sequence[Any],
    *,
    on_one_device: bool = False,
) -> None:
    """Replace `function` by one with these of its ops, arguments and results.

    Ops of a manual computation get one around them, and the devices' values are stacked along
    dimension 0. Arguments and results that it had before keep their attributes.
    """
    around = (shardy.manual_around(op.parent) for op in ops)
    manual = None if on_one_device else next(filter(None, around), None)
    had = [*function.regions[0].blocks[0].arguments, *modules.children(function)[-1].operands]
    count = len(function.regions[0].blocks[0].arguments)
    ports = list(zip(modules.values_of(had), modules.port_attributes(function), strict=True))
    before = dict(ports[:count]), dict(ports[count:])

    def port(value: Any, side: int) -> tuple[Any, dict[str, Any]]:
        if manual is None:
            return before[side].get(ir.Value(value), (value.type, {}))
        type, sharding = _stacked(manual, value)
        return type, {"sdy.sharding": ir.Attribute.parse(f"#sdy.sharding{sharding}")}

    sides = [port(each, 0) for each in arguments], [port(each, 1) for each in results]
    inputs, outputs = ([type for type, _ in side] for side in sides)
    attributes = {name: function.attributes[name] for name in modules.names_in(function.attributes)}
    attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, outputs))
    for name, side in zip(("arg_attrs", "res_attrs"), sides, strict=True):
        attributes[name] = ir.ArrayAttr.get([ir.DictAttr.get(each) for _, each in side])
    rebuilt = modules.add_op(function, "func.func", [], attributes, regions=1)
    body = rebuilt.regions[0].blocks.append(*inputs)
    with ir.InsertionPoint(body):
        if manual is None:
            modules.fill(body, ops, arguments, results, "func.return")
        else:
            taken = shardy.per_value([_stacked(manual, each)[1] for each in arguments])
            op = _manual_like(manual, body.arguments, taken, ops, arguments, results)
            ir.Operation.create("func.return", operands=list(op.results))
    function.erase()
    modules.drop_dead_ops(rebuilt)
    modules.drop_unused_functions(rebuilt.parent, rebuilt)


def _manual_like(
    manual: Any,
    operands: Sequence[Any],
    in_shardings: Any,
    ops: Sequence[Any],
    arguments: Sequence[Any],
    results: Sequence[Any],
) -> Any:
    stacked = [_stacked(manual, each) for each in results]
    attributes = {
        "in_shardings": in_shardings,
        "out_shardings": shardy.per_value([sharding for _, sharding in stacked]),
        "manual_axes": manual.attributes["manual_axes"],
    }
    types = [type for type, _ in stacked]
    op = ir.Operation.create(manual.name, types, list(operands), attributes, regions=1)
    body = op.regions[0].blocks.append(*(each.type for each in arguments))
    modules.fill(body, ops, arguments, results, "sdy.return")
    return op


def exposed(manual: Any, values: Sequence[Any]) -> list[Any]:
    """Values from inside a manual computation, as the results of a copy that is put before it."""
    *ops, _ = modules.children(manual)
    arguments, taken = manual.regions[0].blocks[0].arguments, manual.attributes["in_shardings"]
    with ir.InsertionPoint(manual):
        copy = _manual_like(manual, manual.operands, taken, ops, arguments, values)
    return list(map(ir.Value, copy.results))


def _stacked(manual: Any, value: Any) -> tuple[Any, str]:
    """The type and the sharding of all devices' values as one. A scalar is the same on each."""
    module = manual
    while module.name != "builtin.module":
        module = module.parent
    meshes, axes = shardy.mesh_axes(module), shardy.manual_axes(manual)
    symbol = next(name for name in meshes if name in str(manual.attributes["out_shardings"]))
    shape = list(value.type.shape)
    shape[:1] = [length * math.prod(meshes[symbol][axis] for axis in axes) for length in shape[:1]]
    dims = ["{" + ", ".join(f'"{axis}"' for axis in axes) + "}", *["{}"] * len(shape)]
    type = ir.RankedTensorType.get(shape, value.type.element_type)
    return type, f"<{symbol}, [{', '.join(dims[: len(shape)])}]>"
