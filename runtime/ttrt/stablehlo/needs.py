"""What a function needs of its arguments, so that generated ones give a meaningful run."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jax.extend.mlir import ir

from ttrt.stablehlo import module as modules

_MOVES = {"broadcast_in_dim", "concatenate", "convert", "reshape", "reverse", "slice", "transpose"}
_KEEPS_POSITIVE = {*_MOVES, "add", "divide", "multiply", "reduce", "rsqrt", "sqrt"}
_POSITIVE_OPERAND = {
    **dict.fromkeys(("log", "log_plus_one", "power", "rsqrt", "sqrt"), 0),
    **dict.fromkeys(("divide", "remainder"), 1),
    "batch_norm_inference": 4,
}


class Need(NamedTuple):
    indices: float = math.inf
    """It ends up as an index, which must be below this."""
    positive: bool = False
    fan_in: int = 1
    """It is a weight, summed over this many terms."""

    def __or__(self, other: "Need") -> "Need":
        return Need(
            min(self.indices, other.indices),
            self.positive or other.positive,
            max(self.fan_in, other.fan_in),
        )


def needs_of(main: Any) -> list[Need]:
    """Needs are carried backward, from the ops that have them."""
    needs: dict[Any, Need] = {}

    def of(value: Any) -> Need:
        return needs.get(ir.Value(value), Need())

    def add(value: Any, need: Need) -> None:
        needs[ir.Value(value)] = need | of(value)

    def follow(holder: Any) -> None:
        for op in reversed(modules.children(holder)):
            if op.name in ("sdy.manual_computation", "stablehlo.while"):
                for value, result in zip(
                    modules.children(op)[-1].operands, op.results, strict=True
                ):
                    add(value, of(result))
                follow(op)
                for value, inner in zip(
                    op.operands, op.regions[-1].blocks[0].arguments, strict=True
                ):
                    add(value, of(inner))
            elif op.results:
                for value, need in (*_own(op), *_carried(op, of(op.results[0]))):
                    add(value, need)

    follow(main)
    arguments = main.regions[0].blocks[0].arguments
    return [Need(2) if str(each.type.element_type) == "i1" else of(each) for each in arguments]


def _numbers(op: Any, attribute: str, key: str) -> list[int]:
    found = re.search(rf"\b{key} = \[([^\]]*)", str(op.attributes[attribute]))
    return list(map(int, re.findall(r"\d+", found[1] if found else "")))


def _own(op: Any) -> Iterator[tuple[Any, Need]]:
    name, operands = op.name.removeprefix("stablehlo."), list(op.operands)
    if name in _POSITIVE_OPERAND and not _is_square(op):
        yield operands[_POSITIVE_OPERAND[name]], Need(positive=True)
    match name:
        case "gather":
            shape, sizes = operands[0].type.shape, op.attributes["slice_sizes"]
            for dim in _numbers(op, "dimension_numbers", "start_index_map"):
                yield operands[1], Need(shape[dim] - sizes[dim] + 1)
        case "scatter":
            for dim in _numbers(op, "scatter_dimension_numbers", "scatter_dims_to_operand_dims"):
                yield operands[len(op.results)], Need(operands[0].type.shape[dim])
        case "dynamic_slice" | "dynamic_update_slice":
            whole, part = (
                operands[0].type,
                (op.result if name == "dynamic_slice" else operands[1]).type,
            )
            for start, size, taken in zip(
                operands[::-1], whole.shape[::-1], part.shape[::-1], strict=False
            ):
                yield start, Need(size - taken + 1)
        case "dot_general":
            summed = _numbers(op, "dot_dimension_numbers", "rhs_contracting_dimensions")
            yield operands[1], Need(fan_in=math.prod(operands[1].type.shape[x] for x in summed))
        case "convolution":
            kernel = re.search(r"x\[(.*?)\]", str(op.attributes["dimension_numbers"]))
            sizes = zip(
                kernel[1].split(", ") if kernel else (), operands[1].type.shape, strict=False
            )
            yield operands[1], Need(fan_in=math.prod(size for role, size in sizes if role != "o"))


def _carried(op: Any, need: Need) -> Iterator[tuple[Any, Need]]:
    name = op.name.removeprefix("stablehlo.")
    if need == Need():
        return
    positive = need.positive and name in _KEEPS_POSITIVE and not _is_square(op)
    for value in op.operands:
        is_integer = re.search(r"[<x]u?i(8|16|32|64)>", str(value.type))
        indices = need.indices if is_integer else math.inf
        yield value, Need(indices, positive, need.fan_in if name in _MOVES else 1)


def _is_square(op: Any) -> bool:
    """Such as that of a norm, whose operand is better left with both signs."""
    if op.name != "stablehlo.power":
        return bool(op.name == "stablehlo.multiply" and op.operands[0] == op.operands[1])
    source = modules.producer(op.operands[1])
    while source and source.name.removeprefix("stablehlo.") in _MOVES:
        source = modules.producer(source.operands[0])
    return bool(re.match(r"dense<\d(\.0+e\+00)?>", str(modules.constant_of(source))))
