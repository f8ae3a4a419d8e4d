"""Bisect and reduce each known error of the compiler, planted in a four-layer transformer.

Usage: python -m benchmarks.triage [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np
from jax import lax
from jax.extend.core.primitives import select_and_scatter_add_p

from benchmarks import planted
from ttrt.stablehlo.compiler import CompilerError
from ttrt.stablehlo.extra import defer_plugin
from ttrt.triage.bisection import bisect
from ttrt.triage.reduction import reduce

HEADER = "| Plant | First wrong stage | Its op | Ops before | Ops after | Tries |"


def crash(x: jax.Array) -> jax.Array:
    """The gradient of a maximum over windows, in integers."""
    integers = x.astype(np.int32)
    window = {"window_dimensions": (1, 2, 1), "window_strides": (1, 2, 1), "padding": ((0, 0),) * 3}
    return x + select_and_scatter_add_p.bind(
        integers[:, ::2], integers, select_prim=lax.ge_p, **window
    )


def cells(plant: planted.Plant, folder: Path) -> list[object]:
    export, inputs, settings = folder / "export", folder / "inputs.npz", plant.settings or {}
    np.savez(inputs, *jax.tree.leaves(planted.arguments()))
    options = settings.get("options", {}) | {"export_path": str(export)}
    try:
        plant._replace(settings=settings | {"options": options}).compiled()
    except CompilerError as error:
        stage = [f"The compiler {error.complaint.partition(':')[0]}", ""]
    else:
        if found := bisect(export, inputs=[inputs]):
            return ["None: it is compiled right"]
        cause = found.comparison.cause
        stage = [found.first_wrong.name, cause and f"`{cause.op.origin or cause.op.name}`"]
    (source,) = export.glob("irs/shlo_[0-9]*.mlir")
    small = reduce(source, folder / "small.mlir", inputs=[inputs], **settings)
    print(small.failure, small.text, sep="\n", file=sys.stderr)
    return [*stage, small.ops_before, small.ops, small.tries]


if __name__ == "__main__":
    defer_plugin()
    jax.config.update("jax_num_cpu_devices", 8)
    print(HEADER, "|---" * 6 + "|", sep="\n")
    for plant in [*planted.PLANTS, planted.Plant(crash)]:
        if (name := plant.function.__name__) in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder:
                row = [f"`{name}`", *cells(plant, Path(folder)), "", "", "", ""][:6]
            print(f"| {' | '.join(map(str, row))} |", flush=True)
