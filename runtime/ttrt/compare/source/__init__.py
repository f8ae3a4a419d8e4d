"""The source as a reference: StableHLO, run by XLA on the CPU and lined up with a binary."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ttrt.files import PathLike
from ttrt.stablehlo.extra import require_jax

if TYPE_CHECKING:
    from ttrt.compare.findings import Comparison
    from ttrt.compare.limits import Limits
    from ttrt.compare.source.pairing import Pairing
    from ttrt.executor.hooks import Hook
    from ttrt.executor.inputs import Inputs
    from ttrt.executor.mesh import Mesh
    from ttrt.ir.program import Binary


def compare_with_source(
    binary: "Binary",
    inputs: "Inputs",
    source: PathLike,
    program: int | str = 0,
    *,
    limits: "Limits | None" = None,
    hooks: "Sequence[Hook]" = (),
    mesh: "Mesh | None" = None,
) -> "Comparison":
    """Run a program, checking each op against the StableHLO in the file `source`.

    `hooks` run before the check, so a result that one replaces is judged as the op's.
    """
    pairing = pair_with_source(binary, inputs, source, program, hooks=hooks, mesh=mesh)
    from ttrt.compare.source.comparison import SourceComparison

    return SourceComparison(pairing, limits, op_by_op=True)


def pair_with_source(
    binary: "Binary",
    inputs: "Inputs",
    source: PathLike,
    program: int | str = 0,
    *,
    hooks: "Sequence[Hook]" = (),
    mesh: "Mesh | None" = None,
) -> "Pairing":
    require_jax()
    from ttrt.compare.source.pairing import Pairing
    from ttrt.stablehlo.program import Source

    return Pairing(binary, inputs, Source.read(source), program, hooks=hooks, mesh=mesh)
