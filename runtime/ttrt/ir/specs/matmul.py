"""Matrix products."""

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.shapes import broadcast
from ttrt.ir.specs.spec import declare
from ttrt.ir.types import Shape


def _factor(op: Op, name: str) -> Shape:
    shape: Shape = op[name].shape
    return (*shape[:-2], *shape[:-3:-1]) if op[f"transpose_{name}"] else shape


def _product_shape(op: Op) -> Shape:
    a, b = _factor(op, "a"), _factor(op, "b")
    if a[-1] != b[-2 if len(b) > 1 else -1]:
        raise Error(f"cannot multiply {list(a)} by {list(b)}")
    product = (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
    return broadcast(product, op["bias"].shape) if op.fields.get("bias") else product


declare("matmul", "linear", shape=_product_shape, weight=("b", lambda op: _factor(op, "a")[-1]))
declare("sparse_matmul")
