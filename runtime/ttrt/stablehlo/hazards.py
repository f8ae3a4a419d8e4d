"""Refuse valid ops on which XLA would abort, or wait for ever."""

import math
import re
from collections.abc import Iterator
from typing import Any

from jax.extend.mlir import ir

from ttrt import limits
from ttrt.errors import Error, UnsupportedError
from ttrt.stablehlo import module as modules
from ttrt.stablehlo import shardy

_WINDOWED = re.compile(r"stablehlo\.(pad|reduce_window|select_and_scatter|convolution)")
_GEOMETRY = re.compile(r"padding|dilation|window_(strides|dimensions)")
_BY_DEVICE = re.compile(r"_id$|reduce_scatter|all_to_all|collective_")
_TO_ALL = re.compile(r"all_reduce|all_gather")
_WHILE = "stablehlo.while"


def require_sane_sizes(op: Any) -> None:
    if op.name == "stablehlo.set_dimension_size" or (
        "dynamic_" in op.name and "?" in str(op.results[0].type)
    ):
        raise UnsupportedError("it makes a size dynamic; export the model with static shapes")
    if not _WINDOWED.fullmatch(op.name):
        return
    shapes = [each.type.shape for each in (*op.operands, *op.results)]
    reach = max((size for shape in shapes for size in shape), default=0) + limits.WINDOW_OVERREACH
    room = limits.PADDING_ELEMENTS + limits.PADDING_GROWTH * sum(map(math.prod, shapes))
    for name in filter(_GEOMETRY.search, modules.names_in(op.attributes)):
        sizes = [abs(op.attributes[name][at]) for at in range(len(op.attributes[name]))]
        if max(sizes, default=0) > reach or (name.endswith("ions") and math.prod(sizes) > room):
            raise Error(f"its {name} is out of all proportion to its tensors")


def require_devices(op: Any, count: int) -> None:
    """Each device that a collective names must exist, and must come to it."""
    if not shardy.manual_around(op):
        raise UnsupportedError("it is outside any manual computation")
    is_permute = op.name == "stablehlo.collective_permute"
    stated = op.attributes["source_target_pairs" if is_permute else "replica_groups"]
    is_list = isinstance(stated, ir.DenseIntElementsAttr) and len(stated) <= 2 * count
    named = {stated[at] for at in range(len(stated))} if is_list else {-1}
    if named - set(range(count)) or (len(named) < count and not is_permute):
        raise UnsupportedError(f"its groups are not lists of the mesh's {count} devices")
    while (op := op.parent).name != shardy.MANUAL:
        if op.name in modules.CONTROL and _may_differ(_choice(op)):
            raise UnsupportedError(f"it is in a {op.name} that may go differently on each device")


def _choice(control: Any) -> Any:
    """The value that a loop or a branch goes by."""
    return _returned(control.regions[0])[0] if control.name == _WHILE else control.operands[0]


def _returned(region: Any) -> Any:
    return list(region.blocks[0].operations)[-1].operands


def _may_differ(value: Any) -> bool:
    """Between the devices of the manual computation that it is in."""
    seen = set(pending := modules.values_of([value]))
    for each in pending:
        sources = list(_sources(each))
        if any(source is None for source in sources):
            return True
        pending += (fresh := set(modules.values_of(sources)) - seen)
        seen |= fresh
    return False


def _sources(value: Any) -> Iterator[Any]:
    """What a value follows from. None stands for something of a device's own."""
    op = modules.producer(value)
    at = ir.OpResult(value).result_number if op else ir.BlockArgument(value).arg_number
    op = op or value.owner.owner.operation
    if op.name == _WHILE:
        yield from (op.operands[at], _returned(op.regions[1])[at], _choice(op))
    elif op.name == shardy.MANUAL:
        is_whole = not modules.producer(value) and op.operands[at].type == value.type
        yield from () if is_whole else [None]
    elif _BY_DEVICE.search(op.name):
        yield None
    elif not _TO_ALL.search(op.name) or op.attributes["replica_groups"].type.shape[0] > 1:
        yield from modules.used_values(op)
