"""Matrix products."""

import math

from ttrt.ir.card.elementwise import check_broadcast
from ttrt.ir.card.launch import (
    BLOCK,
    FLOATS,
    INTERLEAVED,
    RESHARD,
    ROW_MAJOR,
    TILED,
    Launch,
)
from ttrt.ir.card.matmul_configs import Product, check_config, check_reuse, require_result_like_a
from ttrt.ir.card.storage import (
    grid,
    in_dram,
    is_sharded,
    shard,
    shard_grid,
    sharding,
    tiles,
)
from ttrt.ir.types import TILE, ceil_div

_MATCH_BATCHES = "Repeat or reshape the operands to the same batch dimensions."


def _product(card: Launch) -> Product:
    a, b = card["a"].shape, card["b"].shape
    m, k = (1, *a)[-2:][:: -1 if card.op["transpose_a"] else 1]
    n = 1 if len(b) == 1 else b[-2 if card.op["transpose_b"] else -1]
    return Product(a[:-2], b[:-2], tiles(m), tiles(k), tiles(n))


def matmul(card: Launch) -> None:
    a, b = card["a"], card["b"]
    if not a.volume or not b.volume:
        return
    card.expect("a b", FLOATS, TILED)
    if is_sharded(a) or is_sharded(b):
        config = card.op.fields.get("matmul_program_config") or {}
        is_apart = card.has("activation") and not config.get("fused_activation")
        rule = "with a sharded operand, an activation must be in the program config"
        card.require(not is_apart, rule, "Apply it in an op of its own.")
    if card.is_refused:
        return
    product = _product(card)
    _check_batches(card, product)
    if config := card.op.fields.get("matmul_program_config"):
        check_config(card, product, config)
    elif is_sharded(a):
        _check_sharded_input(card, product)
    else:
        _check_interleaved_input(card)
    if card.has("bias"):
        _check_bias(card, product)
    card.gives(layout=TILED)


def _check_batches(card: Launch, product: Product) -> None:
    ours, theirs = product.a_batch, product.b_batch
    if not product.is_batched or ours == theirs:
        return
    card.require(
        len(ours) == len(theirs), "a batched `b` must have the rank of `a`", _MATCH_BATCHES
    )
    is_interleaved = not any(is_sharded(card[name]) for name in ("a", "b", "result"))
    rule = "batches must be equal, unless one operand has a single matrix"
    card.require(math.prod(ours) == 1 and is_interleaved, rule, _MATCH_BATCHES)


def _check_bias(card: Launch, product: Product) -> None:
    """A row of bias goes into the product's kernel. Any other is added afterwards."""
    bias = card["bias"]
    is_row = math.prod(bias.shape[:-2]) == 1 and bias.padded_shape[-2:-1] == (TILE,)
    is_whole = bias.shape[-1:] == card.result.shape[-1:] and len(card["b"].shape) > 1
    all_in_dram = in_dram(card.result) and (
        is_sharded(card["a"]) or (in_dram(card["a"]) and in_dram(card["b"]))
    )
    is_configured = card.has("matmul_program_config")
    if is_row and is_whole and not product.is_batched and (is_configured or all_in_dram):
        card.expect("bias", layout=TILED)
    else:
        card.expect("bias", FLOATS)
        check_broadcast(card, card.result, bias)


def _check_interleaved_input(card: Launch) -> None:
    """ttnn fits its blocks into what L1 there is, down to single tiles."""
    card.expect("b", sharding=[INTERLEAVED])
    card.run(sum(card[name].dtype.tile_bytes for name in ("a", "a", "b", "b", "result")))


def _check_sharded_input(card: Launch, product: Product) -> None:
    """ttnn derives a program config from the shards of `a`."""
    a = card["a"]
    require_result_like_a(card)
    if product.is_batched:
        rows, columns = map(tiles, shard(a))
        config = {"per_core_m": rows, "per_core_n": product.n, "in0_block_w": columns}
        check_reuse(card, product, config | {"out_subblock_h": 1, "out_subblock_w": 1})
        return
    card.expect("b", sharding=[INTERLEAVED])
    rows, columns = map(tiles, shard(a))
    if sharding(a) is BLOCK and min(grid(a)) > 1:
        used = ceil_div(product.all_rows, rows), ceil_div(product.k, columns)
        card.require(used == shard_grid(a), "each core of `a` must hold a shard", RESHARD)


def sparse_matmul(card: Launch) -> None:
    card.expect("sparsity", layout=ROW_MAJOR)
    card.expect("a b", FLOATS, TILED)
    card.require(
        card.has("program_config"), "it needs a program config", "Let the compiler set one."
    )
