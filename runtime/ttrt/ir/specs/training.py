"""Gradients and optimizer steps."""

from ttrt.errors import Error
from ttrt.ir.program import Op
from ttrt.ir.specs.attention import attention_shape
from ttrt.ir.specs.movement import table_rows
from ttrt.ir.specs.spec import Domain, declare, differs_in_cluster

_KEEP_OR_HIDE = {"attention_mask": lambda op: 2}


def _check_one_shape(op: Op) -> None:
    if len({ref.shape for ref in op.operands}) > 1:
        raise Error("its parameter, gradient and moments must have one shape")


declare("dropout", varies=differs_in_cluster)
declare("embedding_bw", indexes={"input": table_rows})
declare("sdpa_fw", shape=attention_shape, indexes=_KEEP_OR_HIDE)
declare("sdpa_bw", indexes=_KEEP_OR_HIDE)
declare(
    "adamw",
    check=_check_one_shape,
    writes=("param", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"),
    domains=dict.fromkeys(("exp_avg_sq", "max_exp_avg_sq"), Domain.POSITIVE),
)
