"""Mixture-of-experts layers.

An expert mapping is [1, 1, experts, devices], and is 1 where a device holds an expert. A device
numbers its own experts in that order. Metadata lists the experts that each token has chosen.
"""

import math

import torch
from torch.nn import functional

from ttrt.device.grid import Grid
from ttrt.errors import Error, UnsupportedError
from ttrt.ir.fields import Record
from ttrt.ir.program import Op
from ttrt.ops.collective import require_device, require_room
from ttrt.ops.registry import Operands, Result, op
from ttrt.tensor.indexing import checked_indices
from ttrt.tensor.shards import Shard, Shards, joined, spread

_ROUTER_ALIGNMENT = 8


@op("topk_router_gpt")
def topk_router(
    input: Shard, weight: Shard, bias: Shard, k: int, result: Result
) -> tuple[Shard, Shard]:
    """The best `k` experts and a softmax over their scores. Results may be padded with zeros."""
    if not 0 < k <= weight.shape[-1]:
        raise Error(f"it cannot choose {k} of {weight.shape[-1]} experts")
    logits = result.arithmetic.product(input, weight) + bias
    scores, experts = logits.sort(descending=True, stable=True)
    padding = (0, -k % _ROUTER_ALIGNMENT if result.shape[-1] > k else 0)
    weights = result.arithmetic.softmax(scores[..., :k], -1)
    return functional.pad(experts[..., :k], padding), functional.pad(weights, padding)


@op("sparse_matmul", operands=Operands.STORED)
def sparse_matmul(
    a: Shard,
    b: Shard,
    sparsity: Shard,
    is_input_a_sparse: bool,
    is_input_b_sparse: bool,
    nnz: int | None,
    program_config: Record | None,
    result: Result,
) -> Shard:
    """Each block of `a` times each expert of `b`, and zeros where `sparsity` is zero.

    A sparse `a` has a block for each expert. Otherwise all the experts get the same one.
    """
    if not (is_input_a_sparse or is_input_b_sparse):
        raise Error("at least one of its inputs must be sparse")
    if (program_config or {}).get("fused_activation"):
        raise UnsupportedError("a fused activation is not supported")
    experts = b.flatten(0, -3)
    batch = a.shape[:-2] if is_input_a_sparse else a.shape[:-2] + b.shape[:-2]
    shape = (*batch, a.shape[-2], b.shape[-1])
    if sparsity.numel() != math.prod(batch) or math.prod(shape) != result.type.volume:
        raise Error(f"its sparsity or its result does not fit a product of shape {list(shape)}")
    active = sparsity.reshape(-1, len(experts)) != 0
    if nnz is not None and nnz != (count := int(active.sum())):
        raise Error(f"nnz is {nnz}, but its sparsity has {count} nonzeros; a card would hang")
    blocks = a.reshape(len(active), -1, *a.shape[-2:]).expand(*active.shape, -1, -1)
    output = torch.zeros(*active.shape, *shape[-2:], dtype=result.dtype)
    for expert in active.any(0).nonzero().flatten().tolist():
        rows = active[:, expert]
        product = result.arithmetic.multiply(
            blocks[rows, expert], experts[expert], None, result.dtype
        )
        output[rows, expert] = product.to(result.dtype)
    return output.view(shape)


def _choices(metadata: Shard, mapping: Shard) -> Shard:
    """The experts of each token, as [tokens, k]."""
    return checked_indices(metadata, mapping.shape[-2], "experts").flatten(0, -2)


def _held(mapping: Shard, device: int, room: int | None = None) -> Shard:
    """The experts on `device`, which has `room` for so many."""
    if device >= mapping.shape[-1]:
        raise Error(f"its expert mapping has no column for device {device}")
    column = checked_indices(mapping[0, 0, :, device], 2, "values of an expert mapping")
    experts = column.nonzero().flatten()
    if room is not None and len(experts) > room:
        raise Error(f"device {device} has room for {room} experts, and is given {len(experts)}")
    return experts


@op("all_to_all_dispatch", operands=Operands.STORED)
def dispatch(
    input_tensor: Shards,
    expert_indices: Shards,
    expert_mapping: Shards,
    cluster_axis: int,
    op: Op,
    grid: Grid,
) -> tuple[Shards, Shards]:
    """Every device gets all its group's choices, and the tokens that chose one of its experts.

    The rows of other tokens are undefined on a card, and zeros here.
    """
    require_device(op)
    for source, target in zip(op.operands, op.results, strict=False):
        require_room(target, len(grid.group(0, cluster_axis)), source.type.volume)

    def gathered(shards: list[Shard]) -> Shard:
        return torch.cat(shards).flatten(1, 2)[None]

    tokens = grid.collect(input_tensor, cluster_axis, gathered)
    metadata = grid.collect(expert_indices, cluster_axis, gathered)
    columns = (spread(value, len(grid.local)) for value in (tokens, metadata, expert_mapping))
    received = []
    for device, sent, chosen, mapping in zip(grid.local, *columns, strict=True):
        wanted = torch.isin(_choices(chosen, mapping), _held(mapping, device)).any(-1)
        received.append(torch.where(wanted.view(*sent.shape[:3], 1), sent, 0))
    return joined(received), metadata


@op("all_to_all_combine", operands=Operands.STORED)
def combine(
    input_tensor: Shards,
    expert_metadata: Shards,
    expert_mapping: Shards,
    cluster_axis: int,
    output_shard_dim: int,
    result: Result,
    op: Op,
    grid: Grid,
) -> Shards:
    """From [own experts, batch, length, width] to each chosen expert's answer for each token.

    Devices get equal runs of the tokens; `output_shard_dim` only says how a run is shaped.
    An expert outside the group gives zeros, as does one that a token has already chosen.
    """
    require_device(op)
    if output_shard_dim not in (1, 2):
        raise UnsupportedError(f"output_shard_dim {output_shard_dim} is not supported")
    answers, metadata, mappings = map(
        grid.everywhere, (input_tensor, expert_metadata, expert_mapping)
    )

    def answers_for(group: range) -> tuple[Shard, ...]:
        _, batch, length, k = metadata[0].shape
        shape = [k, batch, length, answers[0].shape[-1]]
        if shape[output_shard_dim] % len(group):
            raise Error(f"dimension {output_shard_dim} of {shape} does not split {len(group)} ways")
        shape[output_shard_dim] //= len(group)
        require_room(op.results[0], k, math.prod(shape[1:]))
        output = torch.zeros(k, batch * length, shape[-1], dtype=result.dtype)
        for device in group:
            own = answers[device].reshape(-1, *output.shape[1:])
            held = _held(mappings[device], device, len(own))
            chosen = _choices(metadata[device], mappings[device])
            found, slots = (chosen == held[:, None, None]).max(-1)
            experts, tokens = found.nonzero(as_tuple=True)
            output[slots[found], tokens] = own[experts, tokens].to(result.dtype)
        return tuple(run.reshape(shape) for run in output.tensor_split(len(group), 1))

    groups = [grid.group(device, cluster_axis) for device in grid.local]
    runs = {group: answers_for(group) for group in dict.fromkeys(groups)}
    return joined([runs[g][g.index(device)] for device, g in zip(grid.local, groups, strict=True)])


@op("moe_expert_token_remap", operands=Operands.STORED)
def token_remap(
    topk_tensor: Shard,
    expert_mapping: Shard,
    expert_metadata: Shard,
    reduction_size: int,
    device_index: int,
) -> tuple[Shard, Shard]:
    """Each token's scores for those of this device's experts that it chose.

    The second result says which of them each run of `reduction_size` tokens needs.
    """
    room = expert_mapping.shape[-2] // expert_mapping.shape[-1]
    held = _held(expert_mapping, device_index, room)
    chosen = (_choices(expert_metadata, expert_mapping)[:, :, None] == held).any(1)
    if not reduction_size or len(chosen) % reduction_size:
        raise Error(f"{len(chosen)} tokens do not split into runs of {reduction_size}")
    scores = torch.where(chosen, topk_tensor.flatten(0, -2)[:, held], 0)
    needed = chosen.view(len(chosen) // reduction_size, reduction_size, len(held)).any(1)
    scores, needed = (functional.pad(t, (0, room - len(held))) for t in (scores, needed))
    return scores.view(*expert_metadata.shape[:-1], room), needed[None, None]
