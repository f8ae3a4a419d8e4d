"""Upstream's `ttrt.runtime.test`: layouts that need no binary."""

from ttrt.binary import DataType
from ttrt.ir import types
from ttrt.runtime.buffers import device_dtype
from ttrt.runtime.tensors import Layout


def get_dram_interleaved_tile_layout(dtype: DataType) -> Layout:
    return Layout(device_dtype(dtype), types.Layout.TILE, types.MemoryConfig())


def get_dram_interleaved_row_major_layout(dtype: DataType) -> Layout:
    return Layout(device_dtype(dtype), types.Layout.ROW_MAJOR, types.MemoryConfig())


def get_host_row_major_layout(dtype: DataType) -> Layout:
    return Layout(device_dtype(dtype), types.Layout.ROW_MAJOR, None)
