"""Writes the tables of the bfloat16 functions: python -m data.chip.tables NAME=FOLDER...

Each FOLDER has the table/ cases as `record` wrote them, and NAME is the chip that gave them.
"""

import sys
from pathlib import Path

import numpy as np

from .cases import FUNCTIONS
from .record import path_of

TABLES = Path(__file__).parents[3] / "runtime/ttrt/card/tensix/functions/tables.npz"


def main(*sources):
    tables = {}
    for chip, folder in (source.split("=") for source in sources):
        for name in FUNCTIONS:
            if (path := path_of(folder, f"table/{name}", ".npy")).exists():
                results = (np.load(path).view(np.int32).ravel() >> 16).astype(np.int16)
                tables[f"{chip}.{name}"] = np.diff(results, prepend=np.int16(0))
    np.savez_compressed(TABLES, **tables)


if __name__ == "__main__":
    main(*sys.argv[1:])
