"""Restate GSPMD's shardings in Shardy, which is all that the rest has to know.

GSPMD gives a sharding as `mhlo.sharding = "{devices=[1,2]<=[2]}"`, and marks the ops that each
device runs by itself with a custom call before them and one after.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

from jax.extend.mlir import ir

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.stablehlo import module as modules
from ttrt.stablehlo import shardy
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.tiling import blocks_in

_KEY, _FRONT_END = "mhlo.sharding", "mhlo.frontend_attributes"
_ENTER, _LEAVE = "SPMDFullToShardShape", "SPMDShardToFullShape"
_TO_LOCAL, _TO_GLOBAL = "xla.sdy.GlobalToLocalShape", "xla.sdy.LocalToGlobalShape"


def to_shardy(module: Any) -> None:
    for op in list(modules.descendants(module)):
        if modules.target_of(op) == _TO_GLOBAL:
            _restore_manual(op)
    modules.inline_calls(module)
    main = modules.main_function(module)
    symbol, mesh = _mesh(module, main)

    def sharding(attributes: Any, type: Any) -> str | None:
        if _KEY not in attributes or math.prod(mesh.values()) == 1:
            return None
        return shardy.spelled(_placement(attributes), type, symbol, mesh)

    for type, attributes in modules.port_attributes(main):
        if "sdy.sharding" not in attributes and (text := sharding(attributes, type)):
            attributes["sdy.sharding"] = ir.Attribute.parse(f"#sdy.sharding{text}")
        attributes.pop(_KEY, None)
        attributes.pop(_FRONT_END, None)

    pending: dict[Any, None] = {}
    for op in modules.children(main):
        if any(modules.producer(value) in pending for value in modules.used_values(op)):
            _make_manual(list(pending), op, symbol, mesh)
            pending = {}
        if modules.target_of(op) == _LEAVE:
            pending[op] = None
    modules.drop_dead_ops(main)

    for op in list(modules.descendants(main)):
        if modules.target_of(op) == "Sharding" or op.name == "mhlo.copy":
            value = op.operands[0]
            if text := sharding(op.attributes, value.type):
                stated = {"sharding": ir.Attribute.parse(f"#sdy.sharding{text}")}
                value = modules.add_op(op, "sdy.sharding_constraint", [value], stated).result
            modules.replace(op, [value])
        elif _KEY in op.attributes:
            del op.attributes[_KEY]


def _unescaped(attribute: Any) -> str:
    return re.sub(r"\\+22", '"', str(attribute))


def _restore_manual(leave: Any) -> None:
    """To pass through VHLO, JAX wrote a manual computation as a call between two custom calls."""
    call = modules.producer(leave.operands[0]) if leave.operands else None
    enter = modules.producer(call.operands[0]) if call and call.operands else None
    if not call or not enter or modules.target_of(enter) != _TO_LOCAL:
        raise UnsupportedError(f"its {_TO_GLOBAL} does not follow {_TO_LOCAL} and a call")
    lists = (modules.stated(op.attributes, _FRONT_END) or () for op in (enter, call, leave))
    attributes = {
        each.name.removeprefix("xla.sdy."): ir.Attribute.parse(_unescaped(each.attr)[1:-1])
        for stated in lists
        for each in stated
        if each.name.endswith(("_shardings", "manual_axes"))
    }
    manual = modules.add_op(
        leave, shardy.MANUAL, enter.operands, attributes, leave.results.types, 1
    )
    body = manual.regions[0].blocks.append(*enter.results.types)
    modules.fill(body, [call], enter.results, call.results, "sdy.return")
    modules.replace(leave, manual.results)


def _placement(attributes: Any) -> Placement:
    return Placement(blocks_in(str(modules.stated(attributes, _KEY)).strip('"')))


def _mesh(module: Any, main: Any) -> tuple[str, shardy.MeshAxes]:
    """The module's own. If it has none, one is added that expresses the most of its shardings."""
    if meshes := shardy.mesh_axes(module):
        return next(iter(meshes.items()))
    holders = [each for _, each in modules.port_attributes(main)]
    holders += [op.attributes for op in modules.descendants(main)]
    placements = {_placement(each) for each in holders if _KEY in each}
    count = max((len(each.blocks) for each in placements), default=0) or 1
    if isinstance(
        stated := modules.stated(module.attributes, "mhlo.num_partitions"), ir.IntegerAttr
    ):
        count = max(count, stated.value)
    shardy.mesh_shape({"": count})
    shapes = [(rows, count // rows) for rows in range(1, count + 1) if count % rows == 0]
    best = max(shapes, key=lambda shape: sum(x.axes(shape) is not None for x in placements))
    mesh = dict(zip("xy", best, strict=True))
    if _FRONT_END in module.attributes:  # Where PyTorch/XLA leaves it.
        mesh = shardy.axes_in(_unescaped(module.attributes[_FRONT_END])) or mesh
        del module.attributes[_FRONT_END]
    if math.prod(mesh.values()) > 1:
        axes = ", ".join(f'"{name}"={size}' for name, size in mesh.items())
        attributes = {
            "sym_name": ir.StringAttr.get("mesh"),
            "mesh": ir.Attribute.parse(f"#sdy.mesh<[{axes}]>"),
        }
        modules.add_op(modules.children(module)[0], "sdy.mesh", [], attributes, results=[])
    return "@mesh", mesh


def _make_manual(exits: Sequence[Any], before: Any, symbol: str, mesh: shardy.MeshAxes) -> None:
    """Compute what the calls `exits` return in one manual computation."""
    entries, inside = [], set()
    pending = [op.operands[0] for op in exits]
    for value in pending:
        if (op := modules.producer(value)) is None:
            raise Error(f"an argument reaches {_LEAVE} with no {_ENTER} before it")
        if modules.target_of(op) != _ENTER:
            pending += [] if op in inside else modules.used_values(op)
            inside.add(op)
        elif op not in entries:
            entries.append(op)

    def sharding(whole: Any, holder: Any) -> str:
        attributes = holder.attributes if holder else {}
        if text := shardy.spelled(_placement(attributes), whole.type, symbol, mesh):
            return text
        stated = abridged(str(modules.stated(attributes, _KEY)), 80)
        raise UnsupportedError(f"no axes of its mesh give {whole.type} the sharding {stated}")

    operands = [op.operands[0] for op in entries]
    results = [op.operands[0] for op in exits]
    if math.prod(mesh.values()) == 1:
        for op in exits:
            modules.replace(op, op.operands)
        for op, value in zip(entries, operands, strict=True):
            op.result.replace_all_uses_with(value)
        return
    attributes = {
        "in_shardings": shardy.per_value([sharding(x, modules.producer(x)) for x in operands]),
        "out_shardings": shardy.per_value([sharding(op.result, op) for op in exits]),
    }
    names = ", ".join(f'"{name}"' for name in mesh)
    attributes["manual_axes"] = ir.Attribute.parse(f"#sdy<manual_axes{{{names}}}>")
    types = [op.result.type for op in exits]
    manual = modules.add_op(before, shardy.MANUAL, operands, attributes, results=types, regions=1)
    body = manual.regions[0].blocks.append(*(op.result.type for op in entries))
    ops = [op for op in modules.children(before.parent) if op in inside]
    modules.fill(body, ops, [op.result for op in entries], results, "sdy.return")
    for op in modules.descendants(manual):
        if _KEY in op.attributes:
            del op.attributes[_KEY]
    for op, result in zip(exits, manual.results, strict=True):
        modules.replace(op, [result])
