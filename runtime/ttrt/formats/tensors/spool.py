"""Tensors kept on disk, for when there are more than memory holds."""

import tempfile
import weakref
from collections.abc import Iterator, Mapping

import torch

from ttrt.errors import located
from ttrt.tensor.shards import Shard, raw_bytes

_HELD_IN_MEMORY = 2**22  # Small runs need no writable temporary folder.


class TensorSpool(Mapping[str, Shard]):
    """Each tensor that is set goes to a temporary file, and each look-up reads it back."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_HELD_IN_MEMORY)  # noqa: SIM115
        self._entries: dict[str, tuple[int, torch.Size, torch.dtype]] = {}
        weakref.finalize(self, self._file.close)

    def __setitem__(self, key: str, tensor: Shard) -> None:
        with located(f"cannot write to {tempfile.gettempdir()}; set TMPDIR to a larger disk"):
            start = self._file.seek(0, 2)
            self._file.write(raw_bytes(tensor).numpy().data)
            self._file.flush()
        self._entries[key] = start, tensor.shape, tensor.dtype

    def __getitem__(self, key: str) -> Shard:
        start, shape, dtype = self._entries[key]
        tensor = torch.empty(shape, dtype=dtype, device="cpu")
        self._file.seek(start)
        self._file.readinto(raw_bytes(tensor).numpy().data)
        return tensor

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
