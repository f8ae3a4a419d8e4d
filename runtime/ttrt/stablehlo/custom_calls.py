"""Put the StableHLO of a custom call's meaning in its place."""

import ast
import re
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir

from ttrt.errors import Error, UnsupportedError, abridged
from ttrt.ir.types import MeshShape
from ttrt.stablehlo import module as modules
from ttrt.stablehlo.meanings import MEANINGS, SUM_OVER_CLUSTER, WHOLE_ONLY

_ATTRIBUTES = ("mhlo.frontend_attributes", "tt.composite_attributes")
_KINDS = {"bf": "bfloat", "f": "float", "i": "int", "ui": "uint"}
_SUM = re.compile(rf"stablehlo\.custom_call @{SUM_OVER_CLUSTER}\((%\w+)\) \{{.*\}} :")


def expand(op: Any, mesh: MeshShape | None) -> None:
    """`mesh` is given for a call that each device makes on its own share."""
    meaning = MEANINGS.get(modules.target_of(op))
    if meaning is None or (mesh and meaning in WHOLE_ONLY):
        raise UnsupportedError(f"it has no meaning on the CPU{' for one device' * bool(meaning)}")
    is_tuple = len(op.results) == 1 and isinstance(op.result.type, ir.TupleType)
    results = [each.type for each in op.results]
    if is_tuple:
        results = [results[0].get_type(at) for at in range(results[0].num_types)]
    options = {
        each.name: _value(each.attr)
        for key in filter(op.attributes.__contains__, _ATTRIBUTES)
        for each in op.attributes[key]
        if "." not in each.name
    }
    try:
        types = tuple(_array_type(x.type) for x in op.operands), tuple(map(_array_type, results))
        text = _lowered(meaning, *types, tuple(options.items()))
        if SUM_OVER_CLUSTER in text:
            text = _with_all_reduce(text, mesh or (1, 1), options["cluster_axis"])
    except Error:
        raise
    except Exception as error:  # Whatever jax.numpy finds wrong with the file's shapes.
        reason = abridged(str(error).partition("\n")[0], 200)
        raise Error(f"its operands or attributes do not fit: {reason}") from error
    lowered = ir.Module.parse(text)
    modules.inline_calls(lowered.operation)
    if is_tuple:
        op = _untupled(op, results)
    modules.inline(op, modules.main_function(lowered.operation))


def _value(attribute: Any) -> Any:
    """A front end gives every attribute as the text of a Python value."""
    if isinstance(attribute, ir.StringAttr):
        try:
            return ast.literal_eval(attribute.value.capitalize()[:40])
        except (SyntaxError, ValueError):
            return attribute.value
    if isinstance(attribute, ir.ArrayAttr | ir.DenseIntElementsAttr | ir.DenseI64ArrayAttr):
        return tuple(_value(attribute[at]) for at in range(len(attribute)))
    return getattr(attribute, "value", attribute)


def _array_type(type: Any) -> jax.ShapeDtypeStruct:
    name = re.sub(r"^[a-z]+", lambda kind: _KINDS[kind[0]], str(type.element_type))
    return jax.ShapeDtypeStruct(type.shape, jnp.dtype("bool" if name == "int1" else name))


@lru_cache(maxsize=256)
def _lowered(meaning: Any, operands: Any, results: Any, options: Any) -> str:
    def main(*arrays: jax.Array) -> list[jax.Array]:
        wide = (
            x.astype(np.float32) if jnp.issubdtype(x.dtype, jnp.floating) else x for x in arrays
        )
        found = jax.tree.leaves(meaning(*wide, **dict(options)))
        return [x.astype(to.dtype).reshape(to.shape) for x, to in zip(found, results, strict=True)]

    with jax.enable_x64():
        traced = jax.jit(main, keep_unused=True).trace(*operands)
        return str(traced.lower(lowering_platforms=("cpu",)).as_text())


def _with_all_reduce(text: str, mesh: MeshShape, axis: int) -> str:
    groups = np.moveaxis(np.arange(mesh[0] * mesh[1]).reshape(mesh), axis, 1)
    stated = f"dense<{groups.tolist()}> : tensor<{groups.shape[0]}x{groups.shape[1]}xi64>"
    all_reduce = rf""""stablehlo.all_reduce"(\1) <{{replica_groups = {stated}}}> ({{
      ^bb0(%left: tensor<f32>, %right: tensor<f32>):
        %both = stablehlo.add %left, %right : tensor<f32>
        stablehlo.return %both : tensor<f32>
      }}) :"""
    return _SUM.sub(all_reduce, text)


def _untupled(call: Any, types: list[Any]) -> Any:
    """The same call with a result for each element, as its users take them."""
    attributes = {name: call.attributes[name] for name in modules.names_in(call.attributes)}
    flat = modules.add_op(call, call.name, call.operands, attributes, types)
    for user in [use.owner.operation for use in call.result.uses]:
        if user.name != "stablehlo.get_tuple_element":
            raise UnsupportedError(f"{user.name} takes its results as a tuple")
        modules.replace(user, [flat.results[user.attributes["index"].value]])
    call.erase()
    return flat
