"""A tensor that stays in its file until it is needed."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ttrt.errors import Error, abridged, located
from ttrt.tensor.deferred import Deferred
from ttrt.tensor.shards import Shard

WORTH_DEFERRING = 1 << 18  # Elements. Below this, opening the file again costs more than it saves.


def version_of(path: Path) -> object:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


class StoredTensor(Deferred):
    def __init__(
        self, path: Path, version: object, shape: Sequence[int], read: Callable[[], Shard]
    ) -> None:
        def read_unchanged() -> Shard:
            with located(path):
                if version_of(path) != version:
                    raise Error("the file changed while it was in use; run again")
            return read()

        super().__init__(read_unchanged)
        self.shape = tuple(shape)


Stored = Shard | StoredTensor


@contextmanager
def decoding() -> Iterator[None]:
    """On a damaged file, numpy's and torch's readers raise nearly anything."""
    try:
        yield
    except pickle.UnpicklingError as error:
        raise Error("it is not plain tensors, and ttrt runs no pickled code") from error
    except (Error, OSError):
        raise
    except Exception as error:
        raise Error(f"it cannot be read as tensors ({abridged(str(error))})") from error
