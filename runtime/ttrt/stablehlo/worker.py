"""One compilation, as a process: the plugin reads its system once, and may abort.

Usage: python -P worker.py FOLDER, where FOLDER has source.mlir and request.json.
"""

import json
import sys
from pathlib import Path
from typing import Any

import jax.extend
import numpy as np
from jaxlib import xla_client


def blocks(sharding: Any) -> list[list[int]]:
    """For each device, the block that it holds; none if all hold the whole."""
    tiling = xla_client.HloSharding.from_proto(sharding)
    if not tiling.is_tiled():
        return []
    grid = np.reshape(tiling.tile_assignment_devices(), tiling.tile_assignment_dimensions())
    places = np.argwhere(grid >= 0)[np.argsort(grid, axis=None)]
    rank = grid.ndim - tiling.replicate_on_last_tile_dim()
    return [place[:rank] for place in places.tolist()]


def main(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text())
    backend = jax.extend.backend.get_backend("tt")
    devices = backend.devices()[: request["devices"]]
    options = jax.extend.backend.get_compile_options(
        num_replicas=1,
        num_partitions=len(devices),
        device_assignment=np.array([[device.id for device in devices]]),
        env_options_overrides=request["options"],
    )
    options.executable_build_options.use_shardy_partitioner = True
    text = (folder / "source.mlir").read_text(encoding="utf-8")
    executable = backend.compile_and_load(text, xla_client.DeviceList(tuple(devices)), options)
    sides = executable.get_parameter_shardings(), executable.get_output_shardings()
    found = [[blocks(sharding) for sharding in side or ()] for side in sides]
    (folder / "placements.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
