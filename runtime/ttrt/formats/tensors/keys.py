"""The keys of a value across devices: `NAME` if all have the same, or `NAME.device_<d>`."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from ttrt.tensor.shards import Shard, Shards, same_bits, spread

_T = TypeVar("_T")
_DEVICE_SUFFIX = re.compile(r"(.*)\.device_(0|[1-9]\d{0,5})", re.DOTALL)


def keyed(name: str, value: Shards) -> dict[str, Shard]:
    """One entry if all devices agree, and otherwise one for each."""
    first, *others = shards = spread(value, 1)
    if all(same_bits(first, other) for other in others):
        return {name: first}
    return {f"{name}.device_{device}": shard for device, shard in enumerate(shards)}


def numbered(prefix: str, values: Sequence[Shards]) -> dict[str, Shard]:
    entries = (keyed(f"{prefix}_{index}", value) for index, value in enumerate(values))
    return {key: shard for entry in entries for key, shard in entry.items()}


def by_name(tensors: Mapping[str, _T]) -> dict[str, dict[int | None, _T]]:
    """Group the shards of each tensor by device. None stands for every device."""
    groups: dict[str, dict[int | None, _T]] = {}
    for key, shard in tensors.items():
        suffixed = _DEVICE_SUFFIX.fullmatch(key)
        name, device = (suffixed[1], int(suffixed[2])) if suffixed else (key, None)
        groups.setdefault(name, {})[device] = shard
    return groups
