"""Turn a TTIR function into the TTNN ops that compute the same, so that our formulas run it."""

from typing import Any

from ttrt.builder import Builder
from ttrt.errors import Error, UnsupportedError, abridged, located
from ttrt.executor.host.ttir.site import RULES, Site
from ttrt.formats.mlir.syntax import Operation, ShapedType
from ttrt.ir.program import Program
from ttrt.ir.types import DType, TensorRef, TensorType, checked_shape

_DTYPES = {
    **{"f32": DType.FLOAT32, "bf16": DType.BFLOAT16},
    **{"i32": DType.INT32, "si32": DType.INT32, "ui32": DType.UINT32},
}


def lower(function: Operation) -> Program:
    name = abridged(function.attributes["sym_name"])
    with located(name):
        if [len(region.blocks) for region in function.regions] != [1]:
            raise UnsupportedError("its body is not one block")
        (block,), builder = function.regions[0].blocks, Builder()
        builder.name = name
        values = {}
        for argument in block.arguments:
            type = _tensor_type(argument.type)
            values[argument.name] = builder.input(type.shape, type.dtype, type.layout, "host")
        for op in block.operations:
            with located(f"line {op.line}, {abridged(op.name)}"):
                if missing := [operand for operand in op.operands if operand not in values]:
                    raise Error(f"{abridged(missing[0])} is not defined")
                operands = [values[operand] for operand in op.operands]
                if op.name == "func.return":
                    builder.output(*operands)
                    break
                values.update(zip(op.results, _lower_op(builder, op, operands), strict=False))
        else:
            raise Error("it does not return")
        return builder.build().programs[0]


def _lower_op(builder: Builder, op: Operation, operands: list[TensorRef]) -> list[TensorRef]:
    is_known = op.dialect == "ttir" or op.name == "tensor.empty"
    rule = RULES.get(op.name.partition(".")[2]) if is_known else None
    if rule is None or op.regions:
        raise UnsupportedError("ttrt does not run this op on the host")
    if op.custom is not None:  # Only `empty() : type` is printed so.
        declared = [op.source.value(op.custom.rpartition(":")[2], op.start)]
    else:
        declared = op.result_types
    site = Site(builder, list(map(_tensor_type, declared)), f"line {op.line}")
    # A name with a dialect in it is a note for the compiler's passes.
    attributes = {key: value for key, value in op.attributes.items() if "." not in key}
    try:
        made = rule(site, *operands, **attributes)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise Error(f"its operands and attributes do not fit: {abridged(str(error))}") from error
    results = [made] if isinstance(made, TensorRef) else list(made)
    if [ref.type for ref in results] != site.types:
        raise Error("its results do not have their declared types")
    return results


def _tensor_type(type: Any) -> TensorType:
    if not isinstance(type, ShapedType) or str(type.element) not in _DTYPES:
        raise UnsupportedError(f"its types must be tensors of {', '.join(_DTYPES)}")
    return TensorType(checked_shape(type.shape), _DTYPES[str(type.element)])
