"""XLA's way to state a sharding: a grid of devices, with a dimension for each of the tensor's."""

import math
import re
from typing import Any

import numpy as np

from ttrt.errors import Error, abridged
from ttrt.ir.types import checked_mesh_shape

Blocks = tuple[tuple[int, ...], ...]
"""For each device, the block that it holds; none if all hold the whole."""

_LIST = r"(\d{1,9}(?:,\d{1,9})*)"
_DEVICES = rf"{_LIST}|<=\[{_LIST}\](?:T\({_LIST}\))?"
_TILED = re.compile(rf"\{{devices=\[{_LIST}\](?:{_DEVICES})( last_tile_dim_replicate)?\}}")


def blocks_of_grid(grid: np.ndarray[Any, Any], last_is_replicated: bool) -> Blocks:
    places = np.argwhere(grid >= 0)[np.argsort(grid, axis=None), : grid.ndim - last_is_replicated]
    return tuple(map(tuple, places.tolist())) if places.any() else ()


def blocks_in(text: str) -> Blocks:
    """From text such as `{devices=[2,1]<=[2]}`. XLA's own parser aborts on a wrong size."""
    if not (found := _TILED.fullmatch(text)):
        if "devices" in text:
            raise Error(f"ttrt does not know the sharding {abridged(text, 80)}")
        return ()
    lists = ([int(x) for x in each.split(",") if x] for each in found.groups("")[:4])
    shape, listed, counted, order = lists
    _, count = checked_mesh_shape((1, math.prod(shape)))
    try:
        devices = np.array(listed) if listed else np.arange(count).reshape(counted)
        devices = devices.transpose(order) if order else devices
        return blocks_of_grid(devices.reshape(shape), bool(found[5]))
    except ValueError:
        raise Error(f"the sizes in the sharding {abridged(text, 80)} do not fit") from None
