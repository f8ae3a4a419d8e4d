"""Matrix products."""

from ttrt.ir.fields import Record
from ttrt.ops.activations import activate
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.shards import Shard


@op("linear", "matmul", operands=Operands.STORED)
def linear(
    a: Shard,
    b: Shard,
    bias: Shard | None = None,
    *,
    transpose_a: bool,
    transpose_b: bool,
    activation: str | None,
    matmul_program_config: Record | None,
    result: Result,
) -> Shard:
    a = a.mT if transpose_a and a.dim() > 1 else a
    b = b.mT if transpose_b and b.dim() > 1 else b
    # An activation inside the program config takes the place of the op's own.
    fused = (matmul_program_config or {}).get("fused_activation") or activation
    product = result.arithmetic.multiply(a, b, bias, result.dtype)
    return activate(product, result.arithmetic, fused) if fused else product
