"""What torch and Hugging Face save: pickles of tensors, and checkpoints in several files."""

import io
import json
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version

from ttrt.errors import Error, abridged
from ttrt.tensor.boundary import as_torch
from ttrt.tensor.shards import Shard

INDEX_BYTES = 2**26

_SAFE_TORCH = (2, 10)  # Before it, a crafted file corrupts memory even so: CVE-2026-24747.
# A folder may hold its checkpoint in both formats, so the first of these that is there counts.
_CHECKPOINTS = (
    re.compile(r".*\.safetensors\.index\.json"),
    re.compile(r"(?:(?:\w+_)?model|.*-\d+-of-\d+)\.safetensors"),
    re.compile(r".*\.bin\.index\.json"),
    re.compile(r"(?:\w+_)?model(?:-\d+-of-\d+)?\.bin"),
)
_STATE_KEYS = ("state_dict", "model_state_dict", "model")
_WRAPPERS = ("module.", "_orig_mod.")  # What DistributedDataParallel and torch.compile put first.


def checkpoint_among(files: Sequence[Path]) -> list[Path]:
    found = ([file for file in files if name.fullmatch(file.name)] for name in _CHECKPOINTS)
    return next(filter(None, found), [])


def indexed_files(index: Path) -> list[Path]:
    """The shards that an `.index.json` lists. They lie beside it."""
    if index.stat().st_size > INDEX_BYTES:
        raise Error(f"it is past the limit of {INDEX_BYTES:,} bytes for an index")
    match json.loads(index.read_bytes()):
        case {"weight_map": dict(homes)}:
            names = sorted(set(homes.values()))
        case _:
            raise Error("it has no weight_map, so it is not the index of a checkpoint")
    for name in names:
        if Path(name).name != name or Path(name).suffix.lower() == ".json":
            raise Error(f"it lists {abridged(name, 80)}, which is not a file of tensors beside it")
    return [index.with_name(name) for name in names]


class _File(io.BufferedReader):
    def read(self, size: int | None = -1) -> bytes:
        """A pickle states the length of a string, and Python would allocate all of it."""
        return super().read(size and min(size, os.fstat(self.fileno()).st_size))


def read_torch(path: Path, names: Collection[str]) -> dict[str, Shard] | list[Shard]:
    """A dict's tensors, or else the shards of one tensor. `names` are those that are wanted."""
    if Version(torch.__version__).release < _SAFE_TORCH:
        raise Error(
            f"torch {torch.__version__} cannot read such a file safely (CVE-2026-24747); "
            "upgrade to torch 2.10 or later, or save the tensors as safetensors"
        )
    with _File(io.FileIO(path)) as file:  # Given a path, torch may map it.
        saved = torch.load(file, map_location="cpu", weights_only=True, mmap=False)
    if not isinstance(saved, dict):
        # Upstream saves a list of shards, even for one device.
        return list(map(as_torch, saved if isinstance(saved, list | tuple) else [saved]))
    tensors = _tensors(saved) | _nested_state(saved)
    for prefix in _WRAPPERS * 2:
        if not any(name.startswith(prefix) for name in names):
            bare = {key.removeprefix(prefix): value for key, value in tensors.items()}
            tensors = bare if len(bare) == len(tensors) else tensors
    return {key: as_torch(value) for key, value in tensors.items()}


def _tensors(saved: dict[Any, Any]) -> dict[str, Shard]:
    """Without the epoch, and whatever else a training loop keeps beside them."""
    return {str(key): value for key, value in saved.items() if isinstance(value, torch.Tensor)}


def _nested_state(saved: dict[Any, Any]) -> dict[str, Shard]:
    inner = {str(key): _tensors(value) for key, value in saved.items() if isinstance(value, dict)}
    keys = [key for key, tensors in inner.items() if tensors]
    keys = [key for key in keys if key in _STATE_KEYS] or keys
    if len(keys) > 1:
        raise Error(f"it has tensors under {abridged(' and '.join(keys))}; save one of them alone")
    return inner[keys[0]] if keys else {}
