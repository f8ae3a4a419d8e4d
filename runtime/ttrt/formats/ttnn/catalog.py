"""How the schema's tables and fields map to ops, as the compiler's MLIR names them."""

import re
from functools import cache

from ttrt.formats.flatbuffers.schema import Scalar, Table
from ttrt.formats.ttnn.schemas import binary_schema
from ttrt.ir.specs import SPECS

# An op is named after its table, or after the value of the table's `type` field, in snake case.
_IRREGULAR_NAMES = {
    "AdamW": "adamw",
    "CumProd": "cumprod",
    "CumSum": "cumsum",
    "EltwiseTernaryWhere": "where",
    "EmbeddingBackward": "embedding_bw",
    "Equal": "eq",
    "FuncCall": "call",
    "GreaterEqual": "ge",
    "GreaterThan": "gt",
    "IsFinite": "isfinite",
    "LessEqual": "le",
    "LessThan": "lt",
    "NotEqual": "ne",
    "Pow": "pow_tensor",
    "PrepareMoEComputeW0W1Weights": "prepare_moe_compute_w0_w1_weights",
    "PrepareMoEComputeW2Weights": "prepare_moe_compute_w2_weights",
    "ReductionArgMax": "argmax",
    "ReductionProd": "prod",
    "SDPABackward": "sdpa_bw",
    "SDPAForward": "sdpa_fw",
    "TopK": "topk",
    "TopKRouterGpt": "topk_router_gpt",
    # Tables of earlier schemas, whose work another op now does.
    "MorehCumSum": "cumsum",
    "ToDType": "typecast",
}
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

FIELD_ALIASES = {"in": "input", "in0": "input", "memcfg": "memory_config"}

SPREAD_FIELDS = frozenset({"params", "extra_params"})
"""Unions whose member's fields count as the op's own."""

_RESULT_FIELDS = frozenset(
    {"out", "outs", "output", "outputs", "result", "result_indices", "q_out", "k_out", "v_out"}
)
_IRREGULAR_RESULTS = {
    "AllToAllDispatchMetadataOp": {"dispatched", "indices", "scores"},
    "AllToAllDispatchOp": {"dispatched", "metadata"},
    "BeginTraceCaptureOp": {"trace_id"},
    "MoeComputeOp": {"combine_output"},
    "MoeExpertTokenRemapOp": {"mapping", "reduced"},
    "MoeGptOp": {
        "token_counts",
        "activation_records",
        "token_indices",
        "tilize_out",
        "tilize_out_rm",
    },
    "SDPABackwardOp": {"grad_query", "grad_key", "grad_value"},
    "SDPAForwardOp": {"out", "intermediates"},
    "TopKRouterGptOp": {"expert_indices", "expert_weights"},
}

UNSUPPORTED = {name: spec.refusal for name, spec in SPECS.items() if spec.refusal}


@cache
def snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def op_name(table: str, variant: str | None = None) -> str:
    stem = (variant or table).removesuffix("Op")
    return _IRREGULAR_NAMES.get(stem) or snake_case(stem)


def is_result(table: str, field: str) -> bool:
    return field in _IRREGULAR_RESULTS.get(table, _RESULT_FIELDS)


def _variants(table: Table) -> list[str | None]:
    field = table.fields.get("type")
    if field is None or not isinstance(field.type, Scalar):
        return [None]
    return [*field.type.numbers]


@cache
def op_tables() -> dict[str, tuple[Table, str | None]]:
    """Each op of our schema, with its table and the value of that table's `type` field."""
    return {
        op_name(table.name, variant): (table, variant)
        for table in binary_schema().unions["OpType"].members.values()
        for variant in _variants(table)
    }
