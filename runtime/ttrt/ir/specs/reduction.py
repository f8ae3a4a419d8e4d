"""Reductions, scans and orderings."""

from ttrt.ir.program import Op
from ttrt.ir.shapes import axis, with_size
from ttrt.ir.specs.spec import Domain, Work, declare
from ttrt.ir.types import TILE, Shape

SAMPLING_K_BOUND = TILE + 1  # The card keeps one tile of candidates.


def _reduced_shape(op: Op) -> Shape:
    shape = op["input"].shape
    dims = op.fields.get("dim_arg", op.fields.get("dim"))
    chosen = [dims] if isinstance(dims, int) else dims or range(len(shape))
    reduced = {axis(dim, len(shape)) for dim in chosen}
    kept = (1 if dim in reduced else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(kept) if op["keep_dim"] or dim not in reduced)


declare("sum", "mean", "prod", shape=_reduced_shape, keeps_positive=True)
declare("max", "min", work=Work.PICKS, shape=_reduced_shape)
declare("reduce_bitwise_and", "reduce_bitwise_or", "reduce_bitwise_xor", shape=_reduced_shape)
declare("argmax", work=Work.TESTS, shape=_reduced_shape, index_results=(0,), discrete=True)
declare("cumsum", "cumprod", keeps_positive=True)
declare("cumulative", work=Work.PICKS)
# Ties always keep their order, which is right whether or not a stable sort is asked for.
declare("sort", index_results=(1,), discrete=True, tuning=("stable",))
declare(
    "topk",
    shape=lambda op: with_size(op.operands[0].shape, op["dim"], op["k"]),
    index_results=(1,),
    discrete=True,
    tuning=("sorted",),
)
declare(
    "sampling",
    indexes={"k": lambda op: SAMPLING_K_BOUND},
    domains={"p": Domain.POSITIVE, "temp": Domain.POSITIVE},
    discrete=True,
)
