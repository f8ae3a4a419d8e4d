"""Every call into the private parts of JAX and jaxlib, which any release may move."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax._src import core, xla_bridge
from jaxlib import xla_client

from ttrt.stablehlo.tiling import Blocks, blocks_of_grid


def load_plugin(platform: str) -> bool:
    """Load the installed plugins, starting no back end. Returns whether one is for `platform`."""
    xla_bridge._discover_and_register_pjrt_plugins()
    return platform in xla_bridge._backend_factories


def cpu_client(devices: int) -> Any:
    """A back end that shares nothing with the one that the user's JAX has."""
    return xla_client.make_cpu_client(asynchronous=devices > 1, num_devices=devices)


def compile_options() -> Any:
    return xla_client.CompileOptions()


def compile_on(client: Any, devices: Sequence[Any], text: str, options: Any) -> Any:
    return client.compile_and_load(text, xla_client.DeviceList(tuple(devices)), options)


def put(array: np.ndarray[Any, Any], sharding: Any, device: Any) -> Any:
    """The array on one device, at its own width. This takes a tenth of `jax.device_put`'s time."""
    type = core.ShapedArray(array.shape, array.dtype)
    return xla_client.batched_device_put(type, sharding, [array], [device], enable_x64=True)


def blocks_of(sharding: Any) -> Blocks:
    """Of an executable's argument or result."""
    tiling = xla_client.HloSharding.from_proto(sharding)
    if not tiling.is_tiled():
        return ()
    grid = np.reshape(tiling.tile_assignment_devices(), tiling.tile_assignment_dimensions())
    return blocks_of_grid(grid, tiling.replicate_on_last_tile_dim())
