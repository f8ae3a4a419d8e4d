"""Matrix products, and the program configs that lay them out on the cores."""

import math
from typing import NamedTuple

from ttrt.card.launch import RECONFIGURE, RESHARD, UNSHARD, Launch, accumulates_in_float32, launches
from ttrt.card.ops.elementwise import check_broadcast
from ttrt.card.ops.layout import on_the_way
from ttrt.card.ops.reshape import reshaped
from ttrt.card.storage import grid, in_dram, is_sharded, place, shard, shard_grid, sharding, tiles
from ttrt.card.terms import (
    BF16,
    BLOCK,
    DRAM,
    F32,
    FLOATS,
    HEIGHT,
    INTERLEAVED,
    ROW_MAJOR,
    TILED,
    WIDTH,
)
from ttrt.ir.fields import Record
from ttrt.ir.types import TILE, MemoryLayout, Shape, ceil_div

_NARROW_RATIO = 8
_MATCH_BATCHES = "Repeat or reshape the operands to the same batch dimensions."


class Product(NamedTuple):
    """Sizes are in tiles."""

    a_batch: Shape
    b_batch: Shape
    m: int
    k: int
    n: int

    @property
    def all_rows(self) -> int:
        return math.prod(self.a_batch) * self.m

    @property
    def is_batched(self) -> bool:
        return math.prod(self.b_batch) > 1


class Blocking(NamedTuple):
    """How ttnn divides a matmul's inner dimension into blocks, between which sums leave Dst."""

    width: int
    """In tiles."""
    fuses_bias: bool
    """Whether the kernel adds the bias. If not, an `add` follows it."""
    is_known: bool = True
    """Whether recordings show that ttnn blocks such a matmul in this way."""


def _product(card: Launch) -> Product:
    a, b = card["a"].shape, card["b"].shape
    m, k = (1, *a)[-2:][:: -1 if card.op.fields.get("transpose_a") else 1]
    n = 1 if len(b) == 1 else b[-2 if card.op.fields.get("transpose_b") else -1]
    return Product(a[:-2], b[:-2], tiles(m), tiles(k), tiles(n))


def blocking_of(card: Launch) -> Blocking:
    """That of the program config, or of the one that ttnn makes up."""
    product, fuses = _product(card), _fuses_bias(card)
    if config := card.op.fields.get("matmul_program_config"):
        # The two kinds that read their blocks in the order of a ring, or of DRAM's banks.
        in_order = "compute_with_storage_grid_size" in config and not config.get("gather_in0")
        return Blocking(max(config["in0_block_w"], 1), fuses, in_order)
    rows, inner, columns = (max(size, 1) for size in (product.m, product.k, product.n))
    paired, chip = 2 - inner % 2, card.chip
    if not all(place(card[name]) == DRAM for name in ("a", "b", "result")):
        return Blocking(paired, fuses, is_known=False)
    shorter, longer = sorted((rows, columns))
    repeats_a = math.prod(product.a_batch) == 1 and product.is_batched
    if shorter == 1 or longer // shorter > _NARROW_RATIO or repeats_a:
        return Blocking(paired, fuses)
    width = inner // chip.columns if inner % chip.columns == 0 else 1
    share = ceil_div(rows, chip.rows), ceil_div(columns, chip.columns)
    fits = _buffer_bytes(card, product, _multicast(*share, width)) < chip.l1.size
    return Blocking(width, fuses, is_known=fits or width == 1)


def _multicast(rows: int, columns: int, inner: int) -> Record:
    return {"out_block_h": rows, "out_block_w": columns, "in0_block_w": inner}


def _fuses_bias(card: Launch) -> bool:
    """A row of bias goes into the kernels that multicast, for a single matrix `b`."""
    if not card.has("bias"):
        return False
    a, b, bias = card["a"], card["b"], card["bias"]
    is_row = math.prod(bias.shape[:-2]) == 1 and bias.padded_shape[-2:-1] == (TILE,)
    is_whole = bias.shape[-1:] == card.result.shape[-1:] and len(b.shape) > 1
    if config := card.op.fields.get("matmul_program_config"):
        multicasts = "out_subblock_h" not in config or "out_block_h" in config
    else:
        multicasts = in_dram(card.result) and (is_sharded(a) or (in_dram(a) and in_dram(b)))
    return is_row and is_whole and multicasts and not _product(card).is_batched


@launches("matmul", "linear")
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
    config = card.op.fields.get("matmul_program_config")
    if len(b.shape) == 1 and not is_sharded(b):
        reshaped(card, b, (*b.shape, 1))
    if (card.has("bias") and not _fuses_bias(card)) or (card.has("activation") and not config):
        on_the_way(card, "plain product")
    if config:
        _check_config(card, product, config)
    elif is_sharded(a):
        _check_sharded_input(card, product)
    else:  # ttnn fits its blocks into what L1 there is, down to single tiles.
        card.expect("b", sharding=[INTERLEAVED])
        card.run(_buffer_bytes(card, product, _multicast(1, 1, 1)))
    if _fuses_bias(card):
        card.expect("bias", layout=TILED)
    elif card.has("bias"):
        card.expect("bias", FLOATS)
        check_broadcast(card, card.result, card["bias"])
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


def _check_sharded_input(card: Launch, product: Product) -> None:
    """ttnn derives a program config from the shards of `a`."""
    a = card["a"]
    _require_result_like_a(card)
    if product.is_batched:
        rows, columns = map(tiles, shard(a))
        config = {"per_core_m": rows, "per_core_n": product.n, "in0_block_w": columns}
        _check_reuse(card, product, config | {"out_subblock_h": 1, "out_subblock_w": 1})
        return
    card.expect("b", sharding=[INTERLEAVED])
    rows, columns = map(tiles, shard(a))
    if sharding(a) is BLOCK and min(grid(a)) > 1:
        used = ceil_div(product.all_rows, rows), ceil_div(product.k, columns)
        card.require(used == shard_grid(a), "each core of `a` must hold a shard", RESHARD)


@launches("sparse_matmul")
def sparse_matmul(card: Launch) -> None:
    card.expect("sparsity", layout=ROW_MAJOR)
    card.expect("a b", FLOATS, TILED)
    card.require(
        card.has("program_config"), "it needs a program config", "Let the compiler set one."
    )


def _require_result_like_a(card: Launch) -> None:
    if is_sharded(card["a"]) and is_sharded(card.result):
        rule = "a sharded result must be sharded the way that `a` is"
        card.require(sharding(card["a"]) is sharding(card.result), rule, RESHARD)


def _check_config(card: Launch, product: Product, config: Record) -> None:
    sizes = [value for name, value in config.items() if "block" in name or "per_core" in name]
    if not card.require(all(sizes), "no size in a program config may be 0", RECONFIGURE):
        return
    if "out_subblock_h" not in config:
        card.expect("a b result", sharding=[WIDTH])
        card.require(in_dram(card["b"]), "this program config needs `b` in DRAM", RECONFIGURE)
        return
    if config.get("gather_in0"):
        card.expect("a result", sharding=[WIDTH])
        return
    _check_blocks(card, product, config)
    if "mcast_in0" in config:
        _check_line(card, product, config)
    elif "transpose_mcast" in config:
        _check_rectangle(card, product, config)
    else:
        _check_reuse(card, product, config)
    if not card.is_refused:
        card.run(_buffer_bytes(card, product, config))


def _blocks(config: Record) -> tuple[int, int]:
    """The part of the result, in tiles, that a core computes at once."""
    if "out_block_h" in config:
        return config["out_block_h"], config["out_block_w"]
    return config["per_core_m"], config["per_core_n"]


def _check_blocks(card: Launch, product: Product, config: Record) -> None:
    size, chip = config["compute_with_storage_grid_size"], card.chip
    fits = 0 < size["x"] <= chip.columns and 0 < size["y"] <= chip.rows
    card.require(fits, "the config's grid must fit the chip's", RECONFIGURE)
    rule = "in0_block_w must divide the inner dimension, in tiles"
    card.require(product.k % config["in0_block_w"] == 0, rule, RECONFIGURE)
    height, width = _blocks(config)
    down, across = config["out_subblock_h"], config["out_subblock_w"]
    rest = config["per_core_m"] % height or config["per_core_n"] % width
    rule = "subblocks must divide blocks, and blocks the share of a core"
    card.require(not (rest or height % down or width % across), rule, RECONFIGURE)
    is_synced = bool((card.op.fields.get("compute_config") or {}).get("dst_full_sync_en"))
    registers = (4 if accumulates_in_float32(card.op, card.result.dtype is F32) else 8) << is_synced
    card.require(
        down * across <= registers, f"a subblock has at most {registers} tiles", RECONFIGURE
    )
    if is_sharded(card.result):
        rule = "for a sharded result, blocks and subblocks are one row or as wide as per_core_n"
        are_rows = all(
            h == 1 or w == config["per_core_n"] for h, w in ((down, across), (height, width))
        )
        card.require(are_rows or ("out_block_h" not in config and down == 1), rule, RECONFIGURE)
    if config.get("fuse_batch"):
        card.require(not product.is_batched, "fuse_batch needs a single matrix `b`", RECONFIGURE)


def _shares(product: Product, config: Record) -> tuple[int, int]:
    """Into how many parts the config cuts the result, down and across."""
    rows = product.all_rows if config.get("fuse_batch") else product.m
    return ceil_div(rows, config["per_core_m"]), ceil_div(product.n, config["per_core_n"])


def _check_shards_of_a(card: Launch, config: Record, *allowed: MemoryLayout) -> None:
    card.expect("a", sharding=(INTERLEAVED, *allowed))
    if sharding(card["a"]) not in allowed:
        return
    rows, columns = map(tiles, shard(card["a"]))
    card.require(config["fuse_batch"], "a sharded `a` needs fuse_batch", RECONFIGURE)
    card.require(rows == config["per_core_m"], "the shards of `a` are per_core_m high", RESHARD)
    rule = "in0_block_w must divide the width of the shards of `a`"
    card.require(columns % config["in0_block_w"] == 0, rule, RESHARD)


def _check_line(card: Launch, product: Product, config: Record) -> None:
    """The cores share one dimension of the result: its width with `mcast_in0`, else its height."""
    along = WIDTH if config["mcast_in0"] else HEIGHT
    (down, across), size = _shares(product, config), config["compute_with_storage_grid_size"]
    rule = "the config needs more cores than its grid has"
    card.require(down * across <= size["x"] * size["y"], rule, RECONFIGURE)
    rule = "a 1D config cuts the result along one dimension only"
    card.require((down if along is WIDTH else across) == 1, rule, RECONFIGURE)
    if along is HEIGHT and down == 1:
        rule = "per_core_m must not exceed the height of the result"
        card.require(config["per_core_m"] <= product.all_rows, rule, RECONFIGURE)
    _check_shards_of_a(card, config, along)
    _require_result_like_a(card)
    result, b = card.result, card["b"]
    if is_sharded(result):
        rows, columns = grid(result)
        rule = "the cores of a sharded result must lie within the config's grid"
        card.require(rows <= size["y"] and columns <= size["x"], rule, RECONFIGURE)
    if not (sharding(result) is BLOCK and grid(result)[along is HEIGHT] == 1):
        card.expect("result", sharding=(INTERLEAVED, along))
    if is_sharded(result):
        whole, share = (
            (product.all_rows, "per_core_m") if along is WIDTH else (product.n, "per_core_n")
        )
        rule = "a sharded result's other dimension must be exactly one core's share"
        card.require(whole == config[share], rule, RECONFIGURE)
    if along is HEIGHT:
        card.expect("b", sharding=[INTERLEAVED])
    elif is_sharded(b) and not in_dram(b):
        _require_columns_of_b(card, config)


def _require_columns_of_b(card: Launch, config: Record) -> None:
    b = card["b"]
    holds = sharding(b) is WIDTH and tiles(shard(b)[1]) == config["per_core_n"]
    card.require(holds, "a sharded `b` has width shards, per_core_n wide", RESHARD)


def _check_rectangle(card: Launch, product: Product, config: Record) -> None:
    a, b, size = card["a"], card["b"], config["compute_with_storage_grid_size"]
    down, across = _shares(product, config)[:: -1 if config["transpose_mcast"] else 1]
    rule = "the config needs more cores than its grid has"
    card.require(down <= size["y"] and across <= size["x"], rule, RECONFIGURE)
    _check_shards_of_a(card, config, BLOCK, HEIGHT)
    card.expect("result", sharding=(INTERLEAVED, BLOCK))
    if sharding(a) is BLOCK:
        is_turned = place(a).column_major
        rule = "transpose_mcast goes with column-major shards"
        card.require(is_turned == config["transpose_mcast"], rule, RECONFIGURE)
    elif sharding(a) is HEIGHT:
        rule = "height shards of `a` lie in one column of cores, and are in0_block_w wide"
        card.require(grid(a)[1] == 1 and product.k == config["in0_block_w"], rule, RESHARD)
    if is_sharded(b) and not in_dram(b):
        _require_columns_of_b(card, config)
        rule = "a sharded `b` lies in one row of cores, beside an `a` that is not block-sharded"
        card.require(grid(b)[0] == 1 and sharding(a) is not BLOCK, rule, UNSHARD)


def _check_reuse(card: Launch, product: Product, config: Record) -> None:
    """Each core multiplies whole rows of `a` by a whole matrix of `b`."""
    a, b, rows = card["a"], card["b"], config["per_core_m"]
    divides = product.m % rows == 0 or rows % product.m == product.all_rows % rows == 0
    card.require(divides, "a core's rows must divide a matrix, or be whole matrices", RECONFIGURE)
    card.require(config["per_core_n"] == product.n, "per_core_n must be all columns", RECONFIGURE)
    rule = "this config cannot use one `b` for a batch of `a`"
    card.require(product.is_batched or math.prod(product.a_batch) == 1, rule, RECONFIGURE)
    card.expect("a b result", sharding=(INTERLEAVED, HEIGHT, BLOCK))
    _require_result_like_a(card)
    if is_sharded(a):
        holds = tuple(map(tiles, shard(a))) == (rows, product.k) == (rows, config["in0_block_w"])
        card.require(holds, "a shard of `a` must be one core's rows, whole", RESHARD)
    if is_sharded(b):
        height, width = map(tiles, shard(b))
        holds = rows % product.m == height % product.k == 0 and width == product.n
        card.require(holds, "a shard of `b` must be whole matrices", RESHARD)
    if is_sharded(a) and is_sharded(b):
        rule = "`a` and `b` must be sharded on the same cores"
        card.require((sharding(a), place(a).cores) == (sharding(b), place(b).cores), rule, RESHARD)
    if sharded := next(filter(is_sharded, (a, b)), None):
        rule = "the cores of a sharded operand must get equal work"
        card.require(product.all_rows // rows % place(sharded).cores == 0, rule, RESHARD)


def _buffer_bytes(card: Launch, product: Product, config: Record) -> int:
    """A block of each operand, twice if more follow; one of the result; and its partial sums."""
    a, b, result = card["a"], card["b"], card.result
    (height, width), inner = _blocks(config), config["in0_block_w"]
    steps = product.k // inner
    is_reuse = "out_block_h" not in config
    depth = 2 if is_reuse or steps * math.prod(product.b_batch) > 1 else 1
    reads_a_in_place = (
        is_sharded(a) and (is_reuse or config.get("mcast_in0") is False) and steps == 1
    )
    size = 0 if reads_a_in_place else depth * height * inner * a.dtype.tile_bytes
    size += 0 if is_sharded(b) and not in_dram(b) else depth * width * inner * b.dtype.tile_bytes
    size += 0 if is_sharded(result) else height * width * result.dtype.tile_bytes
    compute = card.op.fields.get("compute_config")
    is_wide = accumulates_in_float32(card.op, result.dtype is F32)
    packs = compute.get("packer_l1_acc") if compute else result.dtype is not F32
    partial = F32 if is_wide else BF16 if packs and steps > 1 else result.dtype
    if partial is not result.dtype:
        size += height * width * partial.tile_bytes
    return size + (width * card["bias"].dtype.tile_bytes if _fuses_bias(card) else 0)
