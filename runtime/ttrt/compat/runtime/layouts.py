"""Layouts that need no binary, which `ttrt.runtime.test` exports."""

from ttrt.compat.binary import DataType
from ttrt.compat.runtime.buffers import device_dtype
from ttrt.compat.runtime.tensors import Layout
from ttrt.ir import types


def get_dram_interleaved_tile_layout(dtype: DataType) -> Layout:
    return Layout(device_dtype(dtype), types.Layout.TILE, types.MemoryConfig())


def get_dram_interleaved_row_major_layout(dtype: DataType) -> Layout:
    return Layout(device_dtype(dtype), types.Layout.ROW_MAJOR, types.MemoryConfig())


def get_host_row_major_layout(dtype: DataType) -> Layout:
    return Layout(device_dtype(dtype), types.Layout.ROW_MAJOR, None)
