"""Write the files here with real ttnn, which was 0.81.1. It needs no device."""

from pathlib import Path

import ttnn

HERE = Path(__file__).parent


def counting(rows, columns, start, dtype, layout):
    values = [float(start + at) for at in range(rows * columns)]
    return ttnn.Tensor(values, [rows, columns], dtype, layout)


ttnn.dump_tensor(HERE / "tiled.tensorbin", counting(35, 40, 0, ttnn.float32, ttnn.TILE_LAYOUT))
shards = [counting(4, 6, start, ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT) for start in (7, 50)]
ttnn.dump_tensor(HERE / "sharded.tensorbin", ttnn.from_host_shards(shards, ttnn.MeshShape(1, 2)))
