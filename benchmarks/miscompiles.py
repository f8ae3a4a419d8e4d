"""Is each planted miscompile blamed on its own line, and does its extracted case fail by itself?

Usage: python -m benchmarks.miscompiles [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import ttrt
from benchmarks.planted import PLANTS, Plant, transformer
from ttrt.cases.results import Status
from ttrt.cases.writing import case_files
from ttrt_cli.main import cli

HEADER = "| Plant | Blamed | On its line | Its case fails | Size without tensors |"


def cells(plant: Plant, folder: Path) -> list[str]:
    try:
        model, args = plant.compiled()
    except ttrt.Error:
        return ["The compiler refuses it"]
    found = model.compare(*args)
    if found.passed:
        if plant.sharding != "manual":  # Otherwise it cannot run outside its shard_map.
            np.testing.assert_allclose(model(*args), transformer(plant.function)(*args), atol=1e-4)
        return ["Nothing: it is compiled right"]
    if not found.cause:
        return [f"**{found.reason}**"]
    whole, inputs, _, source = case_files(model.save(folder / "whole", *args))
    op, (cut, _, _, excerpt) = found.cause.op, case_files(folder / "cut")
    flags = "--inputs", inputs, "--source", source, "--function", op.program, "--ops", op.index
    cli(list(map(str, ["extract", whole, *flags, "-o", cut])), standalone_mode=False)
    checks = found.cause.source == plant.line, ttrt.run_case(cut).status is Status.MISMATCH
    size = cut.stat().st_size + excerpt.stat().st_size
    return [
        f"`ttnn.{op.name}`",
        *("Yes" if x else "**No**" for x in checks),
        f"{size / 1e3:.1f} kB",
    ]


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 8)
    table = [HEADER, "|---" * 5 + "|"]
    for plant in PLANTS:
        if (name := plant.function.__name__) in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                row = [f"`{name}`", *cells(plant, Path(folder)), "", "", ""][:5]
            table.append(f"| {' | '.join(row)} |")
    print("", *table, sep="\n")
