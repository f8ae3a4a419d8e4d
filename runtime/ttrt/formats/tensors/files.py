"""Tensors as users save them: safetensors, numpy's, torch's or ttnn's, or a folder of these."""

import re
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike, replacing
from ttrt.formats.tensors import checkpoints, numpy_files, safetensors_file, tensorbin
from ttrt.formats.tensors.stored import Stored, decoding
from ttrt.tensor.deferred import loaded_shard
from ttrt.tensor.shards import Shard
from ttrt.tensor.torch_state import default_torch_state

_TORCH_SUFFIXES = (".pt", ".pth")
FOREIGN_SUFFIXES = (".npy", ".npz", *_TORCH_SUFFIXES)
"""Of the formats other than safetensors. They hold no metadata."""
_ONE_TENSOR_SUFFIXES = (".npy", ".tensorbin", *_TORCH_SUFFIXES)
_ARGUMENT = re.compile(r"arg(?=\d++(?:\.|$))")  # How tt-xla's exports name their inputs.

UNNAMED = ""
"""The key of a file's only tensor, if the file's name is not a key."""

Tensors = tuple[dict[str, Stored], dict[str, str]]
"""By key, with the file's metadata."""


def open_tensors(path: PathLike, role: str, names: frozenset[str] = frozenset()) -> Tensors:
    """Large tensors are read only when they are loaded.

    A file of one tensor has its name as the key, if that is `<role>_<i>` or one of `names`. Of a
    folder, only such files count, and a checkpoint.
    """
    with default_torch_state():
        if Path(path).is_dir():
            return _open_folder(Path(path), role, names), {}
        return _open_file(Path(path), role, names)


def read_tensors(path: PathLike, role: str = "input") -> tuple[dict[str, Shard], dict[str, str]]:
    tensors, metadata = open_tensors(path, role)
    return {key or f"{role}_0": loaded_shard(stored) for key, stored in tensors.items()}, metadata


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


def _open_file(path: Path, role: str, names: frozenset[str]) -> Tensors:
    suffix, key = path.suffix.lower(), _key(path, role, names)
    with located(path), decoding():
        # Earlier releases wrote safetensors under any extension.
        if safetensors_file.is_safetensors(_opening(path)):
            return safetensors_file.read(path)
        if suffix == ".npy":
            return {key: numpy_files.read_npy(path)}, {}
        if suffix == ".npz":
            return {_positional(key, role): t for key, t in numpy_files.read_npz(path).items()}, {}
        if suffix == ".tensorbin":
            return _by_device(key, tensorbin.read(path)), {}
        if suffix in (*_TORCH_SUFFIXES, ".bin", ".ckpt"):
            saved = checkpoints.read_torch(path, names)
            return {**saved} if isinstance(saved, dict) else _by_device(key, saved), {}
        if suffix == ".json":
            return _open_all(checkpoints.indexed_files(path), role, names), {}
        return safetensors_file.read(path)


def _key(path: Path, role: str, names: frozenset[str]) -> str:
    if path.stem.partition(".device_")[0] in names:
        return path.stem
    name = path.stem.removeprefix("device_")  # Upstream saves `device_output_<i>.pt`.
    name = f"input_{name[3:]}" if _ARGUMENT.match(name) else name
    return name if re.fullmatch(rf"{role}_\d+(?:\.device_\d+)?", name) else UNNAMED


def _by_device(key: str, shards: Sequence[Stored]) -> dict[str, Stored]:
    if len(shards) == 1:
        return {key: shards[0]}
    return {f"{key}.device_{device}": shard for device, shard in enumerate(shards)}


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
    with located(folder):
        files = sorted(folder.iterdir())
    singles = (file for file in files if file.suffix.lower() in _ONE_TENSOR_SUFFIXES)
    wanted = [file for file in singles if _key(file, role, names)]
    if not wanted and (folder / "tensors").is_dir():  # Where an export keeps them.
        return _open_folder(folder / "tensors", role, names)
    weights = checkpoints.checkpoint_among(files) if role == "input" and names else []
    return _open_all(wanted + weights, role, names)


def _open_all(files: Sequence[Path], role: str, names: frozenset[str]) -> dict[str, Stored]:
    tensors: dict[str, Stored] = {}
    for file in files:
        found, _ = _open_file(file, role, names)
        if twice := found.keys() & tensors.keys():
            raise Error(f"{file.parent}: two files hold {abridged(min(twice))}; remove one")
        tensors |= found
    return tensors
