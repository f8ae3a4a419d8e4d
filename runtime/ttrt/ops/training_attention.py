"""Attention for training: a forward pass that keeps what the backward pass needs."""

from collections.abc import Iterator

import torch

from ttrt.arithmetic.base import Arithmetic
from ttrt.errors import Error, UnsupportedError
from ttrt.ir.types import TILE
from ttrt.ops.attention import (
    key_ages,
    query_blocks,
    score_scale,
)
from ttrt.ops.registry import op
from ttrt.tensor.shards import Shard

_UNMASKED, _CAUSAL, _MASKED = range(3)  # The values of `mask_type`.
_HIDDEN_SCORE = -1e9


def _grouped(values: Shard, key: Shard) -> Shard:
    """[batch, key heads, query heads for each, length, width]."""
    return torch.unflatten(values, 1, (key.shape[1], -1))


def _scores(
    arithmetic: Arithmetic,
    query: Shard,
    key: Shard,
    mask: Shard | None,
    mask_type: int,
    dropout_probability: float,
) -> Iterator[tuple[slice, Shard]]:
    """Each block of queries, with its grouped scores. This mask is 1 to keep and 0 to hide."""
    if dropout_probability:
        raise UnsupportedError("dropout inside attention is not supported")
    if mask_type not in (_UNMASKED, _CAUSAL, _MASKED):
        raise UnsupportedError(f"mask_type {mask_type} is not supported")
    if (mask is not None) != (mask_type == _MASKED):
        raise Error(f"it needs a mask exactly when mask_type is {_MASKED}")
    if mask is not None and not ((mask == 0) | (mask == 1)).all():
        raise Error("its mask must be 1 to keep a key and 0 to hide it; it is not added to scores")
    for rows in query_blocks(query.shape[2]):
        queries = _grouped(query[:, :, rows] * score_scale(None, query), key)
        scores = arithmetic.product(queries, key[:, :, None].mT)
        if mask is not None:
            hidden = mask.expand(*query.shape[:3], -1)[:, :, rows] == 0
            scores.masked_fill_(_grouped(hidden, key), _HIDDEN_SCORE)
        elif mask_type == _CAUSAL:
            scores.masked_fill_(key_ages(rows, slice(0, key.shape[2])) < 0, -torch.inf)
        yield rows, scores


@op("sdpa_fw")
def forward(
    query: Shard,
    key: Shard,
    value: Shard,
    attention_mask: Shard | None,
    mask_type: int,
    dropout_probability: float,
    return_intermediates: bool,
    arithmetic: Arithmetic,
) -> Shard | tuple[Shard, Shard]:
    """The intermediates are the log-sum-exp of each query's scores, one tile wide."""
    outputs, totals = [], []
    for _, scores in _scores(
        arithmetic, query, key, attention_mask, mask_type, dropout_probability
    ):
        outputs.append(arithmetic.product(arithmetic.softmax(scores, -1), value[:, :, None]))
        totals.append(scores.logsumexp(-1, keepdim=True))
    output, total = (torch.cat(parts, 3).flatten(1, 2) for parts in (outputs, totals))
    return (output, total.expand(-1, -1, -1, TILE)) if return_intermediates else output


@op("sdpa_bw")
def backward(
    grad_output: Shard,
    attn_output: Shard,
    query: Shard,
    key: Shard,
    value: Shard,
    intermediates: Shard,
    attention_mask: Shard | None,
    mask_type: int,
    dropout_probability: float,
    arithmetic: Arithmetic,
) -> tuple[Shard, Shard, Shard]:
    product, exp = arithmetic.product, arithmetic.function("exp", torch.exp)
    grad_queries, grad_key, grad_value = [], torch.zeros_like(key), torch.zeros_like(value)
    for_each_query = grad_output, attn_output, query, intermediates[..., :1]
    for rows, scores in _scores(
        arithmetic, query, key, attention_mask, mask_type, dropout_probability
    ):
        grad, output, queries, total = (_grouped(t[:, :, rows], key) for t in for_each_query)
        weights = exp(scores - total)
        grad_weights = product(grad, value[:, :, None].mT) - arithmetic.sum(
            grad * output, (-1,), True
        )
        grad_scores = weights * grad_weights * score_scale(None, query)
        grad_queries.append(product(grad_scores, key[:, :, None]))
        grad_key += product(grad_scores.flatten(2, 3).mT, queries.flatten(2, 3))
        grad_value += product(weights.flatten(2, 3).mT, grad.flatten(2, 3))
    return torch.cat(grad_queries, 3).flatten(1, 2), grad_key, grad_value
