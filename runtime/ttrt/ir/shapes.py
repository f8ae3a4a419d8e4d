"""The shapes of results, from operands and attributes.

The builder infers types with these rules, and the verifier holds declared types to them. Every op
whose result can outgrow its operands has one, so that no attribute can cause a huge allocation.
"""

import math
from collections.abc import Callable, Sequence
from itertools import zip_longest

from ttrt.errors import Error
from ttrt.formats.ttnn import catalog
from ttrt.ir.program import Op
from ttrt.ir.types import Shape
from ttrt.ir.windows import WINDOWED_OPS, windowed_shape

Rule = Callable[[Op], Shape]
_RULES: dict[str, Rule] = dict.fromkeys(WINDOWED_OPS, windowed_shape)


def result_shape(op: Op) -> Shape | None:
    """The shape of the first result of `op`, if there is a rule for it."""
    if op.name in _RULES:
        try:
            return _RULES[op.name](op)
        except (ArithmeticError, IndexError, ValueError, TypeError, AttributeError) as error:
            shapes = ", ".join(str(list(ref.shape)) for ref in op.operands)
            raise Error(f"its attributes do not fit its operands ({shapes})") from error
    if "Eltwise" in catalog.op_tables()[op.name][0].name and "quantize" not in op.name:
        return broadcast(*(ref.shape for ref in op.operands))
    return None


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def broadcast(*shapes: Shape) -> Shape:
    axes = [set(sizes) - {1} for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in axes):
        raise Error(f"the shapes {', '.join(str(list(s)) for s in shapes)} do not broadcast")
    return tuple(max(sizes, default=1) for sizes in reversed(axes))


def axis(dim: int, rank: int) -> int:
    """`dim` counted from the front. A scalar has the axes of a vector."""
    if not -max(rank, 1) <= dim < max(rank, 1):
        raise Error(f"dimension {dim} is out of range for a tensor of rank {rank}")
    return dim % max(rank, 1)


def reshaped(shape: Shape, requested: Sequence[int]) -> Shape:
    """`requested`, with one -1 inferred."""
    volume, known = math.prod(shape), math.prod(size for size in requested if size != -1)
    result = tuple(volume // known if size == -1 and known else size for size in requested)
    if list(requested).count(-1) > 1 or min(result, default=0) < 0 or math.prod(result) != volume:
        raise Error(f"cannot reshape {list(shape)}, of {volume} elements, to {list(requested)}")
    return result


def _with(shape: Shape, dim: int, size: int) -> Shape:
    dim = axis(dim, len(shape))
    return (*shape[:dim], size, *shape[dim + 1 :])


@_rule("to_layout", "to_device", "from_device", "to_memory_config", "typecast", "assign", "softmax")
def _unchanged(op: Op) -> Shape:
    return op.operands[0].shape


@_rule("reshape")
def _reshape(op: Op) -> Shape:
    return reshaped(op["input"].shape, op["shape"])


@_rule("embedding")
def _embedding(op: Op) -> Shape:
    return (*op["input"].shape, op["weight"].shape[-1])


@_rule("full", "zeros", "ones", "empty", "rand")
def _created(op: Op) -> Shape:
    return tuple(op["size" if op.name == "rand" else "shape"])


@_rule("arange")
def _arange(op: Op) -> Shape:
    return (max(0, math.ceil((op["end"] - op["start"]) / op["step"])),)


@_rule("concat")
def _concat(op: Op) -> Shape:
    length = sum(ref.shape[op["dim"]] for ref in op.operands)
    return _with(op.operands[0].shape, op["dim"], length)


@_rule("permute")
def _permute(op: Op) -> Shape:
    return tuple(op["input"].shape[dim] for dim in op["permutation"])


@_rule("transpose")
def _transpose(op: Op) -> Shape:
    shape, first, second = op["input"].shape, op["dim0"], op["dim1"]
    return _with(_with(shape, first, shape[second]), second, shape[first])


@_rule("slice_static")
def _slice(op: Op) -> Shape:
    bounds = zip(op["input"].shape, op["begins"], op["ends"], op["step"], strict=True)
    return tuple(len(range(size)[begin:end:step]) for size, begin, end, step in bounds)


@_rule("pad")
def _pad(op: Op) -> Shape:
    sides = zip(op["input"].shape, op["padding"][::2], op["padding"][1::2], strict=True)
    return tuple(map(sum, sides))


@_rule("repeat")
def _repeat(op: Op) -> Shape:
    pairs = zip_longest(reversed(op["input"].shape), reversed(op["repeat_dims"]), fillvalue=1)
    return tuple(size * times for size, times in pairs)[::-1]


@_rule("repeat_interleave")
def _repeat_interleave(op: Op) -> Shape:
    shape = op["input"].shape
    return _with(shape, op["dim"], shape[op["dim"]] * op["repeats"])


@_rule("gather")
def _gather(op: Op) -> Shape:
    return tuple(op["index"].shape)


@_rule("topk")
def _topk(op: Op) -> Shape:
    return _with(op.operands[0].shape, op["dim"], op["k"])


@_rule("sum", "mean", "max", "min", "prod", "argmax")
@_rule("reduce_bitwise_and", "reduce_bitwise_or", "reduce_bitwise_xor")
def _reduction(op: Op) -> Shape:
    shape = op["input"].shape
    dims = op.fields.get("dim" if op.name == "argmax" else "dim_arg")
    chosen = [dims] if isinstance(dims, int) else dims or range(len(shape))
    reduced = {axis(dim, len(shape)) for dim in chosen}
    kept = (1 if dim in reduced else size for dim, size in enumerate(shape))
    return tuple(size for dim, size in enumerate(kept) if op["keep_dim"] or dim not in reduced)


@_rule("matmul", "linear")
def _matmul(op: Op) -> Shape:
    a, b = (
        (*shape[:-2], *shape[:-3:-1]) if transposed else shape
        for shape, transposed in (
            (op["a"].shape, op["transpose_a"]),
            (op["b"].shape, op["transpose_b"]),
        )
    )
    if a[-1] != b[-2 if len(b) > 1 else -1]:
        raise Error(f"cannot multiply {list(a)} by {list(b)}")
    product = (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
    return broadcast(product, op["bias"].shape) if op.fields.get("bias") else product


@_rule("scaled_dot_product_attention", "chunked_scaled_dot_product_attention", "sdpa_fw")
@_rule("scaled_dot_product_attention_decode", "paged_scaled_dot_product_attention_decode")
@_rule("flash_mla_prefill", "paged_flash_multi_latent_attention_decode")
def _attention(op: Op) -> Shape:
    query, key, value = op["query"].shape, op["key"].shape, (op.fields["value"] or op["key"]).shape
    # torch's fused kernel does not check these, and kills the process.
    if 0 in key or key[:-1] != value[:-1]:
        raise Error(
            f"its keys, {list(key)}, are empty or do not pair with its values, {list(value)}"
        )
    is_cached = "page_table" in op.fields or "decode" in op.name
    batch = query[:1] if is_cached else broadcast(query[:1], key[:1])
    return *batch, *query[1:-1], op.fields.get("head_dim_v", value[-1])


@_rule("indexer_score_dsa")
def _indexer_score(op: Op) -> Shape:
    batch, _, queries, _ = op["query"].shape
    return batch, 1, queries, op["key"].shape[2]


@_rule("upsample")
def _upsample(op: Op) -> Shape:
    batch, height, width, channels = op["input"].shape
    scale = op["scale_factor"]
    down, across = (scale, scale) if isinstance(scale, int) else scale
    return batch, height * down, width * across, channels
