"""The physical bytes of a shard, exactly as ttnn holds them."""

from functools import partial

import torch

from ttrt.ir.types import TILE, Layout, TensorType
from ttrt.tensor import block_float, buffers
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shard
from ttrt.tensor.torch_state import default_torch_state

_FACE = TILE // 2
_WORDS = {1: torch.int8, 2: torch.int16, 4: torch.int32}  # Moving integers keeps NaN payloads.


@default_torch_state()
def to_bytes(values: Shard, type: TensorType) -> bytes:
    if not type.physical_bytes:
        return b""
    if type.dtype.is_block_float:
        return block_float.pack(values, type.dtype).blocks.data
    return buffers.filled_bytes(type.physical_bytes, partial(_fill, values, type))


def _fill(values: Shard, type: TensorType, physical: torch.Tensor) -> None:
    words = values.view(_WORDS[values.itemsize])
    if type.layout is Layout.ROW_MAJOR:
        physical.view(words.dtype).view(type.shape).copy_(words)
        return
    words = words.view((1, 1)[words.dim() :] + type.shape)
    *_, rows, columns = type.padded_shape
    if words.shape != type.padded_shape:
        padding = (0, columns - words.shape[-1], 0, rows - words.shape[-2])
        words = torch.nn.functional.pad(words, padding)
    tiled = _in_tile_order(words, columns)
    physical.view(words.dtype).view(tiled.shape).copy_(tiled)


@default_torch_state()
def from_bytes(data: bytes, type: TensorType) -> Shard:
    carrier = CARRIERS[type.dtype]
    if not type.volume:
        return torch.empty(type.shape, dtype=carrier)
    if type.dtype.is_block_float:
        return block_float.Packed.holding(block_float.Blocks((data,), type.shape, type.dtype))
    words = buffers.read_only_view(data).view(_WORDS[carrier.itemsize])
    padded = buffers.empty(type.padded_shape, words.dtype)
    if type.layout is Layout.ROW_MAJOR:
        return padded.copy_(words.view(padded.shape)).view(carrier).view(type.shape)
    # Scattering face rows reads memory in order, which is three times as fast as gathering them.
    per_tile_row = padded.shape[-1] * TILE // _FACE
    places = _in_tile_order(torch.arange(per_tile_row), padded.shape[-1], run=1).flatten()
    runs = (-1, per_tile_row, _FACE)
    padded.view(runs).index_copy_(1, places, words.view(runs))
    rows, columns = (1, 1, *type.shape)[-2:]
    return padded[..., :rows, :columns].reshape(type.shape).view(carrier)


def _in_tile_order(rows: torch.Tensor, columns: int, run: int = _FACE) -> torch.Tensor:
    """Tiles run left to right, then down. Each is 2x2 faces, and a face is 16 rows of one `run`."""
    return rows.reshape(-1, 2, _FACE, columns // TILE, 2, run).permute(0, 3, 1, 4, 2, 5)
