"""`.npy` and `.npz` files."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np
import torch
from numpy.lib import format as npy

from ttrt.errors import located
from ttrt.formats.tensors.stored import (
    WORTH_DEFERRING,
    Stored,
    StoredTensor,
    decoding,
    version_of,
)
from ttrt.tensor.boundary import as_torch
from ttrt.tensor.shards import Shard

_Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def read_npy(path: Path) -> Stored:
    with path.open("rb") as file:
        return _stored(path, file, lambda: path.open("rb"))


def read_npz(path: Path) -> dict[str, Stored]:
    tensors = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as file:
                tensors[name.removesuffix(".npy")] = _stored(
                    path, file, partial(_member, path, name)
                )
    return tensors


@contextmanager
def _member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as file:
        yield file


def _stored(path: Path, file: IO[bytes], reopen: _Opener) -> Stored:
    def read_later() -> Shard:
        with located(path), decoding(), reopen() as again:
            return _array(again)

    is_first_version = npy.read_magic(file) == (1, 0)
    shape, _, _ = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(
        file
    )
    if math.prod(shape) >= WORTH_DEFERRING:
        return StoredTensor(path, version_of(path), shape, read_later)
    file.seek(0)
    return _array(file)


def _array(file: IO[bytes]) -> Shard:
    array = npy.read_array(file)
    if array.dtype == np.dtype("V2"):  # What numpy saves for bfloat16, which it does not know.
        return as_torch(array.view("<i2")).view(torch.bfloat16)
    return as_torch(array)


def write_npy(file: IO[bytes], tensor: Shard) -> None:
    """bfloat16 is written as float32, which holds it exactly."""
    npy.write_array(file, (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy())


def write_npz(file: BinaryIO, tensors: Mapping[str, Shard]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for key, tensor in tensors.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                write_npy(member, tensor)
