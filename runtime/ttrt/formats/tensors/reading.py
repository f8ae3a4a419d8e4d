"""Tensors as users save them: safetensors, `.npz`, or a folder of `.npy` or `.pt` files."""

import math
import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from ttrt.errors import Error, abridged, located
from ttrt.files import PathLike
from ttrt.formats.tensors.files import in_order, read_safetensors, require_data
from ttrt.ir.program import Binary
from ttrt.tensor.boundary import as_torch
from ttrt.tensor.shards import Shard, Shards


def read_inputs(path: PathLike, binary: Binary, program: int | str = 0) -> list[Shards]:
    """The inputs in `path`, checked against the program and ready for `submit`."""
    chosen = binary.program(program)
    tensors, _ = read_tensors(Path(path), "input")
    with located(path):
        return in_order(tensors, "input", chosen.inputs, math.prod(chosen.mesh_shape))


def read_tensors(path: Path, role: str) -> tuple[dict[str, Shard], dict[str, str]]:
    """The tensors and any metadata. Those with no name are called `<role>_<i>`."""
    if os.path.isdir(path):
        return _read_folder(path, role), {}
    if path.suffix.lower() == ".npz":
        return _read_npz(path, role), {}
    if path.suffix.lower() in (".npy", ".pt"):
        return _read_one(path, f"{role}_0"), {}
    return read_safetensors(path)


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    with located(path):
        require_data(path)
        try:
            yield
        except pickle.UnpicklingError as error:
            raise Error("it is not plain tensors, and ttrt runs no pickled code") from error
        except (Error, OSError):
            raise
        except Exception as error:  # On a damaged file, these readers raise nearly anything.
            raise Error(f"it cannot be read as tensors ({abridged(str(error))})") from error


def _array(array: np.ndarray) -> Shard:
    if array.dtype == np.dtype("V2"):  # What numpy saves for bfloat16, which it does not know.
        return as_torch(array.view("<i2")).view(torch.bfloat16)
    return as_torch(array)


def _read_npz(path: Path, role: str) -> dict[str, Shard]:
    with _decoding(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        # `np.savez(file, a, b)` names its arrays by position.
        return {
            key.replace("arr_", f"{role}_", 1): _array(np.asarray(archive[key])) for key in archive
        }


def _read_folder(folder: Path, role: str) -> dict[str, Shard]:
    tensors: dict[str, Shard] = {}
    with located(folder):
        files = [file for file in sorted(folder.iterdir()) if file.suffix in (".npy", ".pt")]
    for file in files:
        name = file.stem.removeprefix("device_")  # Upstream saves `device_output_<i>.pt`.
        found = _read_one(file, name) if name.startswith(f"{role}_") else {}
        if found.keys() & tensors.keys():
            raise Error(f"{folder}: two files hold {name}; remove one")
        tensors |= found
    return tensors


def _read_one(path: Path, name: str) -> dict[str, Shard]:
    with _decoding(path):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return {name: _array(np.lib.format.read_array(file))}
        saved = torch.load(path, map_location="cpu", weights_only=True)
        if isinstance(saved, dict):
            return {str(key): as_torch(value) for key, value in saved.items()}
        # Upstream saves a list of shards, even for one device.
        shards = list(map(as_torch, saved if isinstance(saved, list | tuple) else [saved]))
    if len(shards) == 1:
        return {name: shards[0]}
    return {f"{name}.device_{device}": shard for device, shard in enumerate(shards)}
