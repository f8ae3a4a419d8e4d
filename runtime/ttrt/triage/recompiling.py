"""Find the stage at which a binary went wrong, by compiling its source again."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace

from ttrt.compare.findings import Comparison
from ttrt.compare.limits import Limits
from ttrt.device.grid import Grid
from ttrt.device.transport import Transport
from ttrt.errors import Error
from ttrt.executor.inputs import Input, as_value
from ttrt.files import PathLike
from ttrt.ir.ports import input_ports
from ttrt.ir.program import Binary
from ttrt.stablehlo.compiler import Options, compile_stablehlo
from ttrt.triage.bisection import Bisector
from ttrt.triage.stages import find_graphs
from ttrt.triage.wholes import stated_placements, whole_shapes, wholes_of

_WORDS = {
    "shlo": "the source",
    "shlo_compiler": "the sharded StableHLO",
    "ttir": "TTIR",
    "the binary": "TTNN",
}


def wrong_stage(
    source: str,
    binary: Binary,
    inputs: Sequence[Input],
    failed: Comparison,
    system: PathLike | None,
    options: Options | None,
    limits: Limits | None,
) -> str:
    """One sentence, given the comparison that `binary` has failed with its `source`."""
    program = binary.programs[0]
    grid = Grid(program.mesh_shape, Transport())
    values = [
        as_value(*each, grid, set()) for each in zip(inputs, input_ports(program), strict=True)
    ]
    with tempfile.TemporaryDirectory(prefix="ttrt-stages-") as folder:
        try:
            compile_stablehlo(
                source, system, {**(options or {}), "export_path": folder}, keep=False
            )
            stages = [
                replace(x, name=_WORDS[x.name]) for x in find_graphs(folder)[0] if x.name in _WORDS
            ]
            first = stages[0].load()
            wholes = wholes_of(
                program, values, whole_shapes(first.programs[0]), stated_placements(first)
            )
            return Bisector(stages, limits, wholes=wholes).run(failed).reason
        except Error as error:
            return f"the stage at which it goes wrong was not found: {error}"
