"""One Tensix core, set up for a kernel: its instructions, on torch tensors."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch

from ttrt.card.tensix import loops, matrix_unit
from ttrt.card.tensix.lanes import WIDTH, Array
from ttrt.ir.types import TILE, DType, ceil_div, round_up
from ttrt.tensor import buffers
from ttrt.tensor.casts import rounded_by_packer
from ttrt.tensor.shards import Shard
from ttrt.tensor.threads import share_out

_PRODUCTS_WORTH_A_THREAD = 1 << 22
_WORDS = {torch.bfloat16: torch.int16, torch.float32: torch.int32}
_SMALLEST_NORMAL = torch.finfo(torch.float32).tiny


def truncated(values: Shard, bits: int) -> Shard:
    """Only so many bits of each fraction."""
    spare = (7 if values.dtype is torch.bfloat16 else 23) - bits
    if spare <= 0:
        return values
    return (values.view(_WORDS[values.dtype]) & -(1 << spare)).view(values.dtype)


def flushed(values: Shard) -> Shard:
    return values * (values.abs() >= _SMALLEST_NORMAL)


def _broadcast(*shapes: torch.Size) -> torch.Size:
    return torch.Size(np.broadcast_shapes(*shapes))


def _words(values: Shard) -> Array:
    return values.view(_WORDS[values.dtype]).numpy()


def _as_rows(values: Shard, shape: torch.Size, width: int, dtype: torch.dtype) -> Array:
    """An operand of `loops.apply`, for a result of `shape` that is taken in rows of `width`."""
    count = values.numel()
    if count == 1:
        return _words(values.to(dtype)).reshape(1, 1)
    if width == shape[-1]:
        outer = tuple(itertools.dropwhile((1).__eq__, values.shape[:-1]))
        if outer == shape[len(shape) - 1 - len(outer) : -1]:  # Its rows repeat.
            return _words(values.to(dtype).contiguous()).reshape(-1, values.shape[-1])
    elif count == width == shape.numel():
        return _words(values.to(dtype).contiguous()).reshape(1, width)
    room = torch.empty(round_up(shape.numel(), width), dtype=dtype)
    room[: shape.numel()].view(shape).copy_(values)
    return _words(room).reshape(-1, width)


@dataclass(frozen=True)
class Core:
    """Methods give what Dst then holds, as float32, unless a `dtype` says what to pack it as."""

    wormhole: bool
    phases: int = 4
    """Of the multiplier: from 1 for LoFi to 4 for HiFi4."""
    wide: bool = False
    """Whether Dst holds float32, or else bfloat16."""
    approximate: bool = False
    packer_sums: bool = False
    """Whether partial sums are added in memory by the packer, and not read back into Dst."""

    @property
    def scratch(self) -> DType:
        """The dtype in which kernels keep values between steps."""
        return DType.FLOAT32 if self.wide else DType.BFLOAT16

    def apply(self, instruction: int, x: Shard, y: Shard, dtype: DType = DType.FLOAT32) -> Shard:
        """One of the instructions of `loops`. The operands broadcast."""
        shape = x.shape if x.shape == y.shape else _broadcast(x.shape, y.shape)
        packs = dtype is DType.BFLOAT16
        carrier = x.dtype if packs and x.dtype is y.dtype else torch.float32
        if not (count := shape.numel()):
            return torch.empty(shape, dtype=torch.bfloat16 if packs else torch.float32)
        width = shape[-1] if shape and not shape[-1] % WIDTH else round_up(count, WIDTH)
        xs = _as_rows(x, shape, width, carrier)
        ys = xs if y is x else _as_rows(y, shape, width, carrier)
        out = buffers.empty((ceil_div(count, width), width), carrier)
        loops.apply(instruction, xs, ys, _words(out), self.phases, self.wide, self.wormhole, packs)
        out = (out[0, :count] if count < width else out).view(shape)
        if dtype.is_block_float:
            return self.pack(out, dtype)
        return out.bfloat16() if packs else out

    def add(self, x: Shard, y: Shard, dtype: DType = DType.FLOAT32) -> Shard:
        return self.apply(loops.MATRIX_ADD, x, y, dtype)

    def subtract(self, x: Shard, y: Shard, dtype: DType = DType.FLOAT32) -> Shard:
        return self.apply(loops.MATRIX_SUBTRACT, x, y, dtype)

    def multiply(self, x: Shard, y: Shard, dtype: DType = DType.FLOAT32) -> Shard:
        """At low fidelity, `x` loses more bits than `y`."""
        return self.apply(loops.MATRIX_MULTIPLY, x, y, dtype)

    def pack(self, values: Shard, dtype: DType) -> Shard:
        if dtype.is_block_float:
            return rounded_by_packer(values, dtype, precise=False)
        if dtype is DType.FLOAT32:
            return values.float()
        return Core(self.wormhole, wide=True).apply(loops.PACK, values, values, dtype)

    def flush(self, values: Shard) -> Shard:
        """Denormals become zero, in one pass."""
        dtype = DType.BFLOAT16 if values.dtype is torch.bfloat16 else DType.FLOAT32
        return Core(self.wormhole, wide=True).apply(loops.PACK, values, values, dtype)

    def matmul(
        self, a: Shard, b: Shard, dst: Shard | None = None, block: int = 1, apart: int = 0
    ) -> Shard:
        """`dst + a @ b`, bit for bit. `matrix_unit.matmul` explains `block` and `apart`."""
        batch = _broadcast(a.shape[:-2], b.shape[:-2])
        shape = (*batch, a.shape[-2], b.shape[-1])
        if b.shape[:-2].numel() == 1:  # The rows of all batches can share one pass over `b`.
            a, b = a.flatten(0, -2)[None], b.reshape(1, *b.shape[-2:])
        else:
            a, b = (x.expand(*batch, -1, -1).flatten(0, -3) for x in (a, b))
        out = torch.zeros(shape) if dst is None else dst.float().contiguous().clone()
        if a.numel() and b.numel():
            self._matmul_into(out.view(len(a), -1, shape[-1]), a, b, block, apart)
        return out

    def _matmul_into(self, out: Shard, a: Shard, b: Shard, block: int, apart: int) -> None:
        batch, rows, columns = out.shape
        strips = batch * ceil_div(rows, matrix_unit.ROWS_AT_ONCE) * ceil_div(columns, TILE)
        transposed = not b.is_contiguous() and b.mT.is_contiguous()
        left, right = (
            _words(a.float().contiguous()),
            _words((b.mT if transposed else b).contiguous()),
        )
        settings = transposed, self.phases, self.wide, self.wormhole, block, apart

        def work(part: range) -> None:
            matrix_unit.matmul(left, right, _words(out), part.start, part.stop, *settings)

        share_out(work, range(strips), most=ceil_div(a.numel() * columns, _PRODUCTS_WORTH_A_THREAD))
