"""How ttnn divides a matmul's inner dimension into blocks, between which sums leave Dst."""

import math
from dataclasses import dataclass

from ttrt.card.chip import Chip
from ttrt.ir.program import Op
from ttrt.ir.types import TILE, BufferType, DType, Layout, Shape, TensorRef, TensorType, ceil_div

_NARROW_RATIO = 8


@dataclass(frozen=True)
class Blocking:
    width: int
    """In tiles."""
    fuses_bias: bool = True
    """Whether the kernel adds the bias. If not, an `add` follows it."""
    is_known: bool = True
    """Whether recordings show that ttnn blocks such a matmul in this way."""


def _in_dram(ref: TensorRef) -> bool:
    memory = ref.type.memory
    return memory is None or (memory.buffer is BufferType.DRAM and not memory.is_sharded)


def _tile_bytes(dtype: DType) -> int:
    return TensorType((TILE, TILE), dtype, Layout.TILE).physical_bytes


def _matrices(op: Op) -> tuple[Shape, Shape]:
    a, b = op["a"].shape, op["b"].shape
    a = (1, *a) if len(a) < 2 else (*a[:-2], a[-1], a[-2]) if op.fields.get("transpose_a") else a
    b = (*b, 1) if len(b) < 2 else (*b[:-2], b[-1], b[-2]) if op.fields.get("transpose_b") else b
    return a, b


def _suits_kernel(op: Op, b: Shape) -> bool:
    """Whether the bias is one row of tiles, for a single right matrix."""
    if not op.fields.get("bias"):
        return False
    bias: Shape = (1, 1, *op["bias"].shape)
    return math.prod(bias[:-2] + b[:-2]) == 1 and bias[-2] <= TILE and bias[-1] == b[-1]


def blocking_of(op: Op, chip: Chip, wide: bool) -> Blocking:
    a, b = _matrices(op)
    if config := op.fields.get("matmul_program_config"):
        # The two kinds that read their blocks in the order of a ring, or of DRAM's banks.
        in_order = "compute_with_storage_grid_size" in config and not config.get("gather_in0")
        multicasts = "out_subblock_h" not in config or "out_block_h" in config
        return Blocking(
            max(config["in0_block_w"], 1), multicasts and _suits_kernel(op, b), in_order
        )
    rows, inner, columns = (max(ceil_div(size, TILE), 1) for size in (*a[-2:], b[-1]))
    paired = 2 - inner % 2
    if not all(map(_in_dram, (op["a"], op["b"], *op.results))):
        return Blocking(paired, fuses_bias=False, is_known=False)
    shorter, longer = sorted((rows, columns))
    repeats_a = math.prod(a[:-2]) == 1 < math.prod(b[:-2])
    if shorter == 1 or longer // shorter > _NARROW_RATIO or repeats_a:
        return Blocking(paired, _suits_kernel(op, b))
    width = inner // chip.columns if inner % chip.columns == 0 else 1
    per_core = ceil_div(rows, chip.rows), ceil_div(columns, chip.columns)
    fits = _buffer_bytes(op, *per_core, width, wide) < chip.l1.size
    return Blocking(width, _suits_kernel(op, b), is_known=fits or width == 1)


def _buffer_bytes(op: Op, rows: int, columns: int, width: int, wide: bool) -> int:
    a, b = _tile_bytes(op["a"].dtype), _tile_bytes(op["b"].dtype)
    partial = _tile_bytes(DType.FLOAT32 if wide else DType.BFLOAT16)
    return 2 * width * (rows * a + columns * b) + rows * columns * (a + partial)
