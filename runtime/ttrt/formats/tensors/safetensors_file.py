"""safetensors files, which are ttrt's own format. docs/reference/formats.md has the keys."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import safetensors
import torch

from ttrt.errors import Error, abridged, located
from ttrt.formats.tensors.stored import WORTH_DEFERRING, Stored, StoredTensor, version_of
from ttrt.tensor.shards import Shard, raw_bytes

FORMAT_KEY, FORMAT_VERSION = "ttrt_format", 1

_DTYPE_NAMES = {
    **{torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"},
    **{torch.int64: "I64", torch.int32: "I32", torch.int16: "I16", torch.int8: "I8"},
    **{torch.uint64: "U64", torch.uint32: "U32", torch.uint16: "U16", torch.uint8: "U8"},
    torch.bool: "BOOL",
}


def is_safetensors(opening: bytes) -> bool:
    """By the first bytes of a file: the length of a JSON header, and its brace."""
    return opening[4:9] == b"\0\0\0\0{"


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(os.fspath(path), "pt") as file:
            yield file
    except (safetensors.SafetensorError, RuntimeError, ValueError) as error:
        raise Error(f"it cannot be read as safetensors ({abridged(str(error))})") from error


def _copy(file: Any, key: str) -> Shard:
    """The library maps the file, and a tensor must outlive whatever then happens to that."""
    tensor: Shard = file.get_tensor(key).clone()
    return tensor


def read(path: Path) -> tuple[dict[str, Stored], dict[str, str]]:
    """The tensors and the metadata."""

    def read_later(key: str) -> Shard:
        with located(path), _opened(path) as file:
            return _copy(file, key)

    tensors: dict[str, Stored] = {}
    version = version_of(path)
    with _opened(path) as file:
        metadata = file.metadata() or {}
        format = metadata.get(FORMAT_KEY, "1")
        if format not in map(str, range(1, FORMAT_VERSION + 1)):
            raise Error(f"it has format {abridged(format)}, from a later ttrt; upgrade to read it")
        for key in file.keys():  # noqa: SIM118
            shape = torch.Size(file.get_slice(key).get_shape())
            if shape.numel() < WORTH_DEFERRING:
                tensors[key] = _copy(file, key)
            else:
                tensors[key] = StoredTensor(path, version, shape, partial(read_later, key))
    return tensors, metadata


def write(file: BinaryIO, tensors: Mapping[str, Shard], metadata: Mapping[str, str]) -> None:
    """One tensor at a time, where the library would hold a copy of them all."""
    types = {key: (tensor.dtype, tensor.shape) for key, tensor in tensors.items()}
    order = sorted(types, key=lambda key: -types[key][0].itemsize)  # So that each is aligned.
    header: dict[str, object] = {"__metadata__": {**metadata, FORMAT_KEY: str(FORMAT_VERSION)}}
    end = 0
    for key in order:
        dtype, shape = types[key]
        start, end = end, end + shape.numel() * dtype.itemsize
        header[key] = {"dtype": _DTYPE_NAMES[dtype], "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for key in order:
        file.write(raw_bytes(tensors[key]).numpy().data)
