"""Bring a module down to the ops that XLA runs on the CPU."""

import itertools
import math
import re
from typing import Any

from jax.extend.mlir import ir

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.stablehlo import custom_calls, hazards, shardy
from ttrt.stablehlo import module as modules
from ttrt.stablehlo.loops import bound_loops

COLLECTIVE = re.compile(
    r"stablehlo\.(all_\w+|reduce_scatter|collective_\w+|(partition|replica)_id)"
)

_HINTS = (
    *("sdy.sharding_constraint", "sdy.propagation_barrier", "stablehlo.optimization_barrier"),
    *("tt.mark_argument", "tt.sharding_constraint", "tt.weight_dtype_override"),
    *("Sharding", "xla.sdy.FuncResultSharding"),
)
# Any other target would have XLA call native code with whatever the file says.
_XLA_CALLS = re.compile(r"mhlo\.(erf|tan|topk|a?(sin|cos)h|a(sin|cos|tanh))")
_OUTSIDE = re.compile(r"stablehlo\.(infeed|outfeed|send|recv)|(?!(stablehlo|chlo|sdy|func)\.).*")
_WITH_GLOBAL_IDS = ("stablehlo.all_gather", "stablehlo.all_reduce", "stablehlo.reduce_scatter")


def is_hint(op: Any) -> bool:
    """Whether it gives back its operands, and only advises the compiler."""
    return (modules.target_of(op) or op.name) in _HINTS


def for_cpu(module: Any) -> Any:
    """The main function, with no calls, no hints and none of the compiler's custom calls."""
    modules.inline_calls(module, composites=True)
    main = modules.main_function(module)
    meshes = map(shardy.mesh_shape, shardy.mesh_axes(module).values())
    mesh = max(meshes, key=math.prod, default=(1, 1))
    for op in reversed(list(modules.descendants(main))):
        target, location = modules.target_of(op), op.location
        name = target or op.name
        try:
            if is_hint(op):
                modules.replace(op, op.operands)
            elif COLLECTIVE.fullmatch(op.name) and op.operands:
                hazards.require_devices(op, math.prod(mesh))
            elif op.name == "stablehlo.sort":  # XLA's other sort crashes on a comparator like >=.
                op.attributes["is_stable"] = ir.BoolAttr.get(True)
            elif type(modules.constant_of(op)) is ir.Attribute:  # Not a dense one.
                raise UnsupportedError(
                    "its values were left out; dump it without --mlir-elide-elementsattrs-if-larger"
                )
            elif _OUTSIDE.fullmatch(op.name) or (target and not _XLA_CALLS.fullmatch(target)):
                custom_calls.expand(op, mesh if shardy.manual_around(op) else None)
            else:
                hazards.require_sane_sizes(op)
        except Error as error:
            raise error.within(f"{modules.origin_of(str(location)).place}{abridged(name, 80)}")  # noqa: B904
    modules.drop_unused_functions(module)
    return main


def in_one_piece(module: Any) -> str:
    """The text of a module that `for_cpu` has had. Only manual computations keep their devices."""
    main, channels = modules.main_function(module), itertools.count(1)
    ops = list(modules.descendants(main))
    for op in ops:
        if "sdy.sharding" in op.attributes:
            del op.attributes["sdy.sharding"]
        if COLLECTIVE.fullmatch(op.name) and op.operands:
            _across_devices(op, next(channels))
    if not any(op.name == shardy.MANUAL for op in ops):
        for op in modules.children(module):
            if op.name == "sdy.mesh":
                op.erase()
    for holder, names in (
        (main, ("arg_attrs", "res_attrs")),
        (module, modules.names_in(module.attributes)),
    ):
        for name in filter(holder.attributes.__contains__, names):
            del holder.attributes[name]
    bound_loops(module)
    return str(module.get_asm())


def _across_devices(op: Any, channel: int) -> None:
    """The compiler takes the numbers in a collective's groups for devices, whatever it says."""
    handle = f"#stablehlo.channel_handle<handle = {channel}, type = 1>"
    op.attributes["channel_handle"] = ir.Attribute.parse(handle)
    if op.name in _WITH_GLOBAL_IDS:
        op.attributes["use_global_device_ids"] = ir.UnitAttr.get()
