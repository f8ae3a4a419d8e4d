"""`weight_dtypes`, in the format that tt-xla's `apply_weight_dtype_overrides` reads."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from ttrt.errors import Error, abridged, located
from ttrt.frameworks.settings import Leaf, Role, WeightDtypes

DTYPES = ("bf16", "bfp_bf8", "bfp_bf4")
DEFAULT = "default"


def read_weight_dtypes(given: WeightDtypes) -> dict[str, str]:
    """From a mapping, a JSON file, or one dtype for all."""
    entries: object = {DEFAULT: given} if given in DTYPES else given or {}
    if isinstance(entries, str | os.PathLike):
        with located(f"weight_dtypes {os.fspath(entries)}"):
            try:
                entries = json.loads(Path(entries).read_bytes())
            except (ValueError, RecursionError) as error:
                raise Error(f"it is not JSON: {error}") from error
    if not isinstance(entries, Mapping):
        raise Error(f"weight_dtypes maps patterns to dtypes, and is no {type(entries).__name__}")
    for pattern, dtype in entries.items():
        if dtype not in DTYPES:
            said = abridged(f"{pattern!r} the dtype {dtype!r}")
            raise Error(f"weight_dtypes gives {said}; the choices are {', '.join(DTYPES)}")
    return dict(entries)


def dtype_of(leaf: Leaf, entries: Mapping[str, str]) -> str | None:
    """The last pattern that matches wins. The default is for tensors that are named `weight`."""
    if leaf.role is not Role.WEIGHT:
        return None
    found = entries.get(DEFAULT) if leaf.name.rpartition(".")[2] == "weight" else None
    matching = [each for key, each in entries.items() if key != DEFAULT and leaf.matches(key)]
    return matching[-1] if matching else found
