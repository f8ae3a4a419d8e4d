"""Adds recordings to NAME.json: python -m data.chip.summarize NAME=FOLDER...

Each FOLDER is as `record` wrote it, and NAME is the chip, with the release of ttnn if that is not
0.81.1. For each case the file has a digest of the result's bits, and its error against float64.
"""

import json
import sys
from pathlib import Path

import numpy as np

from arithmetic.recordings import FLOAT64, build, compute, digest, error

from .cases import CASES
from .record import path_of


def main(*sources):
    for name, folder in (source.split("=") for source in sources):
        file = Path(__file__).with_name(f"{name}.json")
        entries = json.loads(file.read_text()) if file.exists() else {}
        for case in sorted(CASES):
            if (path := path_of(folder, case, ".npy")).exists():
                result = np.load(path)
                truth = compute(*build(CASES[case], name.partition("-")[0]), FLOAT64)
                found = error(result, truth)
                entries[case] = (
                    digest(result),
                    float(f"{found:.4g}") if np.isfinite(found) else None,
                )
        lines = (f"{json.dumps(case)}: {json.dumps(entries[case])}" for case in sorted(entries))
        file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
