"""Bound a module's loops, since nothing can stop XLA once it runs."""

from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from ttrt import limits
from ttrt.errors import UnsupportedError
from ttrt.stablehlo import module as modules
from ttrt.stablehlo import shardy

BOUNDED = "with_bounded_loops"
"""The name of a module whose last result counts the passes through its loops."""

_WHILE = "stablehlo.while"


def bound_loops(module: Any) -> None:
    """Once the count is past the limit, every loop ends."""
    main = modules.main_function(module)
    if not _loops_in(main):
        return
    body = main.regions[0].blocks[0]
    with ir.InsertionPoint.at_block_begin(body):
        zero = _number(0)
    _return_too(body, _counted(body, zero))
    signature = main.attributes["function_type"].value
    extended = ir.FunctionType.get(signature.inputs, [*signature.results, zero.type])
    main.attributes["function_type"] = ir.TypeAttr.get(extended)
    module.attributes["sym_name"] = ir.StringAttr.get(BOUNDED)


def _loops_in(op: Any) -> bool:
    return any(each.name == _WHILE for each in (op, *modules.descendants(op)))


def _number(value: int) -> Any:
    return stablehlo.constant(ir.Attribute.parse(f"dense<{value}> : tensor<i32>"))


def _counted(block: Any, count: Any) -> Any:
    """Pass the count through each op of the block that loops, and return what it is after."""
    for op in filter(_loops_in, [each.operation for each in block.operations]):
        if op.name not in modules.CONTROL:
            raise UnsupportedError(f"it has a loop inside {op.name}")
        is_isolated = op.name in (_WHILE, shardy.MANUAL)
        attributes = {name: op.attributes[name] for name in modules.names_in(op.attributes)}
        if op.name == shardy.MANUAL:
            for side in ("in_shardings", "out_shardings"):
                stated = shardy.shardings_in(op, side)
                mesh = shardy.shardings_in(op, "out_shardings")[0].partition(",")[0]
                attributes[side] = shardy.per_value([*stated, f"{mesh}, []>"])
        operands, types = [*op.operands, *[count] * is_isolated], [*op.results.types, count.type]
        extended = modules.add_op(op, op.name, operands, attributes, types, len(op.regions))
        for at, region in enumerate(extended.regions):
            op.regions[at].blocks[0].append_to(region)
            inner = region.blocks[0]
            start = inner.add_argument(count.type, op.location) if is_isolated else count
            if op.name != _WHILE:
                _return_too(inner, _counted(inner, start))
            else:
                (_count_pass if at else _end_at_limit)(inner, start)
        *results, count = extended.results
        modules.replace(op, results)
    return count


def _end_at_limit(condition: Any, count: Any) -> None:
    *ops, ending = (each.operation for each in condition.operations)
    if any(map(_loops_in, ops)):
        raise UnsupportedError("it has a loop inside the condition of another")
    with ir.InsertionPoint(ending):
        at_most = stablehlo.ComparisonDirectionAttr.get("LE")
        within = stablehlo.compare(count, _number(limits.OPS), at_most)
        ending.operands[0] = stablehlo.and_(ending.operands[0], within)


def _count_pass(body: Any, count: Any) -> None:
    after = _counted(body, count)
    with ir.InsertionPoint.at_block_terminator(body):
        after = stablehlo.add(after, _number(1))
    _return_too(body, after)


def _return_too(block: Any, value: Any) -> None:
    ending = list(block.operations)[-1].operation
    modules.add_op(ending, ending.name, [*ending.operands, value], {}, results=[])
    ending.erase()
