"""Between torch tensors and the arrays of numpy and XLA, with no copy where none is needed."""

import warnings
from typing import Any

import ml_dtypes
import numpy as np
import torch

from ttrt.tensor.shards import Shard


def to_torch(array: Any) -> Shard:
    """The tensor may share the array's memory, and must not be written to."""
    values = np.asarray(array)
    if values.dtype == ml_dtypes.bfloat16:
        return to_torch(values.view(np.int16)).view(torch.bfloat16)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # That it is read-only.
        return torch.from_numpy(values)


def to_numpy(values: Shard) -> np.ndarray[Any, Any]:
    if values.dtype == torch.bfloat16:
        return np.asarray(values.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return values.numpy()
