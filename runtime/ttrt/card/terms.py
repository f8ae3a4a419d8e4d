"""Short names for the dtypes, layouts and places that the rules speak of."""

from ttrt.ir.types import DType, Layout, MemoryConfig, MemoryLayout

BF16, F32, BF8, BF4 = DType.BFLOAT16, DType.FLOAT32, DType.BFLOAT8_B, DType.BFLOAT4_B
I32, U32, U16, U8 = DType.INT32, DType.UINT32, DType.UINT16, DType.UINT8
FLOATS = (F32, BF16, BF8, BF4)
TILED, ROW_MAJOR = Layout.TILE, Layout.ROW_MAJOR
INTERLEAVED, HEIGHT = MemoryLayout.INTERLEAVED, MemoryLayout.HEIGHT_SHARDED
WIDTH, BLOCK = MemoryLayout.WIDTH_SHARDED, MemoryLayout.BLOCK_SHARDED
DRAM, L1 = MemoryConfig("dram"), MemoryConfig("l1")
