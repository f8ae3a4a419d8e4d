"""Upstream's `ttrt.runtime.test`."""

from ttrt.compat.runtime.layouts import (
    get_dram_interleaved_row_major_layout,
    get_dram_interleaved_tile_layout,
    get_host_row_major_layout,
)

__all__ = [
    "get_dram_interleaved_row_major_layout",
    "get_dram_interleaved_tile_layout",
    "get_host_row_major_layout",
]
