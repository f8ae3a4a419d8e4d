"""A program's inputs and outputs as safetensors files. docs/formats.md has the format."""

import re
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike, write_file
from ttrt.ir.types import TensorRef
from ttrt.tensor.shards import Shard, Shards, same_bits, spread

FORMAT_KEY, FORMAT_VERSION = "ttrt_format", 1

_DEVICE_SUFFIX = re.compile(r"(.*)\.device_(0|[1-9]\d{0,5})", re.DOTALL)


def require_data(path: Path) -> None:
    """Name what is commonly found in the place of a file of tensors."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise Error("this is not a regular file")
    with path.open("rb") as file:
        opening = file.read(24)
    if not opening:
        raise Error("the file is empty; save it again")
    if opening.startswith(b"version https://git-lfs"):
        raise Error("this is a Git LFS pointer; fetch the file with `git lfs pull`")


def read_safetensors(path: PathLike) -> tuple[dict[str, Shard], dict[str, str]]:
    """The tensors, mapped and not read, and the metadata."""
    with located(path):
        require_data(Path(path))
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        except (safetensors.SafetensorError, RuntimeError, ValueError) as error:
            raise Error(f"it cannot be read as safetensors ({abridged(str(error))})") from error
        version = metadata.get(FORMAT_KEY, "1")
        if version not in map(str, range(1, FORMAT_VERSION + 1)):
            raise Error(f"it has format {abridged(version)}, from a later ttrt; upgrade to read it")
    return tensors, metadata


def write_safetensors(
    path: PathLike, tensors: Mapping[str, Shard], metadata: Mapping[str, str] | None = None
) -> None:
    # safetensors refuses tensors that share storage.
    dense = {key: t.clone(memory_format=torch.contiguous_format) for key, t in tensors.items()}
    stamped = {**(metadata or {}), FORMAT_KEY: str(FORMAT_VERSION)}
    write_file(path, safetensors.torch.save(dense, stamped))


def keyed(name: str, value: Shards) -> dict[str, Shard]:
    """One entry if all devices agree, and otherwise one for each."""
    first, *others = shards = spread(value, 1)
    if all(same_bits(first, other) for other in others):
        return {name: first}
    return {f"{name}.device_{device}": shard for device, shard in enumerate(shards)}


def numbered(prefix: str, values: Sequence[Shards]) -> dict[str, Shard]:
    entries = (keyed(f"{prefix}_{index}", value) for index, value in enumerate(values))
    return {key: shard for entry in entries for key, shard in entry.items()}


def by_name(tensors: Mapping[str, Shard]) -> dict[str, dict[int | None, Shard]]:
    """Group the shards of each tensor by device. None stands for every device."""
    groups: dict[str, dict[int | None, Shard]] = {}
    for key, shard in tensors.items():
        suffixed = _DEVICE_SUFFIX.fullmatch(key)
        name, device = (suffixed[1], int(suffixed[2])) if suffixed else (key, None)
        groups.setdefault(name, {})[device] = shard
    return groups


def in_order(
    tensors: Mapping[str, Shard], prefix: str, refs: Sequence[TensorRef], devices: int
) -> list[Shards]:
    """A value for each of `refs`. The file must hold exactly those."""
    groups = by_name(tensors)
    wanted = {f"{prefix}_{index}": ref for index, ref in enumerate(refs)}
    if groups.keys() != wanted.keys():
        missing = [name for name in wanted if name not in groups]
        fault = f"lacks {missing[0]}" if missing else f"has {min(groups.keys() - wanted.keys())}"
        listing = ", ".join(f"{name} {r.dtype}{list(r.shape)}" for name, r in wanted.items())
        raise Error(
            f"it {abridged(fault)}. The program's {prefix}s are: "
            f"{abridged(listing, 400) or 'none'}. "
            f"The file has {abridged(', '.join(groups)) or 'no tensors'}"
        )
    return [_value(name, groups[name], ref, devices) for name, ref in wanted.items()]


def _value(name: str, shards: dict[int | None, Shard], ref: TensorRef, devices: int) -> Shards:
    if shards.keys() not in ({None}, set(range(devices))):
        raise Error(
            f"it must have either {name}, or each of {name}.device_0 to .device_{devices - 1}"
        )
    for shard in shards.values():
        if shard.shape != ref.shape:
            each = " on each device" if devices > 1 else ""
            raise Error(
                f"{name} has shape {list(shard.shape)}, "
                f"and the program's has {list(ref.shape)}{each}"
            )
    return shards[None] if None in shards else tuple(shards[device] for device in range(devices))
