"""Reductions, scans and orderings."""

from ttrt.ir.card import reduction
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


declare("sum", shape=_reduced_shape, keeps_positive=True, on_card=reduction.total)
declare("mean", shape=_reduced_shape, keeps_positive=True, on_card=reduction.mean)
declare("prod", shape=_reduced_shape, keeps_positive=True, on_card=reduction.prod)
declare("max", "min", work=Work.PICKS, shape=_reduced_shape, on_card=reduction.extreme)
declare("reduce_bitwise_and", "reduce_bitwise_or", "reduce_bitwise_xor", shape=_reduced_shape)
declare(
    "argmax",
    work=Work.TESTS,
    shape=_reduced_shape,
    index_results=(0,),
    discrete=True,
    on_card=reduction.argmax,
)
declare("cumsum", "cumprod", keeps_positive=True, on_card=reduction.scan)
declare("cumulative", work=Work.PICKS)
# Ties always keep their order, which is right whether or not a stable sort is asked for.
declare("sort", index_results=(1,), discrete=True, tuning=("stable",), on_card=reduction.sort)
declare(
    "topk",
    shape=lambda op: with_size(op.operands[0].shape, op["dim"], op["k"]),
    index_results=(1,),
    discrete=True,
    tuning=("sorted",),
    on_card=reduction.topk,
)
declare(
    "sampling",
    indexes={"k": lambda op: SAMPLING_K_BOUND},
    domains={"p": Domain.POSITIVE, "temp": Domain.POSITIVE},
    discrete=True,
    on_card=reduction.sampling,
)
