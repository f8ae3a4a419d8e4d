"""Tensors as users save them: safetensors, numpy's or torch's files, or a folder of these."""

import stat
from collections.abc import Mapping
from pathlib import Path

import torch
from packaging.version import Version

from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike, replacing
from ttrt.formats.tensors import numpy_files, safetensors_file
from ttrt.formats.tensors.stored import Stored, decoding
from ttrt.tensor.boundary import as_torch
from ttrt.tensor.deferred import loaded_shard
from ttrt.tensor.shards import Shard
from ttrt.tensor.torch_state import default_torch_state

_TORCH_SUFFIXES = (".pt", ".pth")
FOREIGN_SUFFIXES = (".npy", ".npz", *_TORCH_SUFFIXES)
"""Of the formats other than safetensors. They hold no metadata."""
_SAFE_TORCH = (2, 10)  # Before it, a crafted file corrupts memory even so: CVE-2026-24747.

Tensors = tuple[dict[str, Stored], dict[str, str]]
"""By key, with the file's metadata."""


def open_tensors(path: PathLike, role: str, names: frozenset[str] = frozenset()) -> Tensors:
    """Large tensors are read only when they are loaded. Those with no key get `<role>_<i>`.

    Of a folder, only the files count that are named `<role>_<i>` or after one of `names`.
    """
    with default_torch_state():
        if Path(path).is_dir():
            return _open_folder(Path(path), role, names), {}
        return _open_file(Path(path), role, f"{role}_0")


def read_tensors(path: PathLike, role: str = "input") -> tuple[dict[str, Shard], dict[str, str]]:
    tensors, metadata = open_tensors(path, role)
    return {key: loaded_shard(stored) for key, stored in tensors.items()}, metadata


def write_tensors(
    path: PathLike, tensors: Mapping[str, Shard], metadata: Mapping[str, str] | None = None
) -> None:
    """In the format that the extension names, or else as safetensors."""
    suffix = Path(path).suffix.lower()
    if metadata and suffix in FOREIGN_SUFFIXES:
        raise Error(f"{path}: a {suffix} file cannot hold {min(metadata)}; use .safetensors")
    if suffix == ".npy" and len(tensors) != 1:
        raise Error(f"{path}: a .npy file holds one tensor, not {len(tensors)}; use .npz")
    with replacing(path) as scratch, scratch.open("wb") as file:
        if suffix == ".npy":
            numpy_files.write_npy(file, *tensors.values())
        elif suffix == ".npz":
            numpy_files.write_npz(file, tensors)
        elif suffix in _TORCH_SUFFIXES:  # A view would bring all of its storage along.
            torch.save({key: tensor.clone() for key, tensor in tensors.items()}, file)
        else:
            safetensors_file.write(file, tensors, metadata or {})


def _open_file(path: Path, role: str, name: str) -> Tensors:
    """`name` is the key for a file of one tensor."""
    suffix = path.suffix.lower()
    with located(path), decoding():
        # Earlier releases wrote safetensors under any extension.
        is_ours = safetensors_file.is_safetensors(_opening(path))
        if suffix == ".npy" and not is_ours:
            return {name: numpy_files.read_npy(path)}, {}
        if suffix == ".npz" and not is_ours:
            return {_positional(key, role): t for key, t in numpy_files.read_npz(path).items()}, {}
        if suffix in _TORCH_SUFFIXES and not is_ours:
            return _read_torch(path, name), {}
        return safetensors_file.read(path)


def _opening(path: Path) -> bytes:
    """The first bytes. Names what is commonly found in the place of a file of tensors."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise Error("this is not a regular file")
    with path.open("rb") as file:
        opening = file.read(24)
    if not opening:
        raise Error("the file is empty; save it again")
    if opening.startswith(b"version https://git-lfs"):
        raise Error("this is a Git LFS pointer; fetch the file with `git lfs pull`")
    return opening


def _positional(key: str, role: str) -> str:
    """`np.savez(file, a, b)` names its arrays by position."""
    position = key.removeprefix("arr_")
    return f"{role}_{position}" if key != position and position.isdecimal() else key


def _open_folder(folder: Path, role: str, names: frozenset[str]) -> dict[str, Stored]:
    tensors: dict[str, Stored] = {}
    with located(folder):
        files = sorted(folder.iterdir())
    for file in files:
        name = file.stem.removeprefix("device_")  # Upstream saves `device_output_<i>.pt`.
        name = name if name.startswith(f"{role}_") else file.stem
        is_wanted = name.startswith(f"{role}_") or name.partition(".device_")[0] in names
        if is_wanted and file.suffix.lower() in (".npy", *_TORCH_SUFFIXES):
            found, _ = _open_file(file, role, name)
            if found.keys() & tensors.keys():
                raise Error(f"{folder}: two files hold {abridged(name)}; remove one")
            tensors |= found
    return tensors


def _read_torch(path: Path, name: str) -> dict[str, Stored]:
    if Version(torch.__version__).release < _SAFE_TORCH:
        raise Error(
            f"torch {torch.__version__} cannot read such a file safely (CVE-2026-24747); "
            "upgrade to torch 2.10 or later, or save the tensors as safetensors"
        )
    with path.open("rb") as file:  # Given a path, torch may map it.
        saved = torch.load(file, map_location="cpu", weights_only=True, mmap=False)
    if isinstance(saved, dict):
        return {str(key): as_torch(value) for key, value in saved.items()}
    # Upstream saves a list of shards, even for one device.
    shards = list(map(as_torch, saved if isinstance(saved, list | tuple) else [saved]))
    if len(shards) == 1:
        return {name: shards[0]}
    return {f"{name}.device_{device}": shard for device, shard in enumerate(shards)}
