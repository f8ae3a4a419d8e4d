"""Shrink a module of StableHLO or TTIR while it fails in the same way."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ttrt.compare.limits import Limits
from ttrt.errors import Error, located
from ttrt.files import PathLike
from ttrt.formats.loader import read_dumps
from ttrt.formats.mlir.dumps import choose
from ttrt.formats.mlir.stages import STABLEHLO, TTIR, VHLO
from ttrt.stablehlo.extra import require_jax

if TYPE_CHECKING:
    from ttrt.stablehlo.compiler import Options
    from ttrt.triage.reducer import Reduction


def reduce(
    source: PathLike,
    output: PathLike,
    *,
    check: str | None = None,
    stage: str | None = None,
    inputs: Sequence[PathLike] = (),
    seed: int = 0,
    system: PathLike | None = None,
    options: "Options | None" = None,
    limits: Limits | None = None,
    on_try: Callable[["Reduction"], None] = lambda _: None,
) -> "Reduction":
    """Write to `output` the smallest module found, and each smaller one as soon as it is.

    It fails if the shell command `check` does. With none, it fails if the installed compiler does,
    or if the results of its binary depart from XLA's.
    """
    require_jax()
    from ttrt.triage.reducer import Reducer, drafts
    from ttrt.triage.symptoms import Command, Compiler

    name, dumps = os.fspath(source), read_dumps(source)
    with located(name):
        stages = (VHLO, STABLEHLO, TTIR) if check else (VHLO, STABLEHLO)
        taken = choose(dumps, stage, stages)
        if taken[0].stage not in stages:
            advice = "give --check COMMAND" if taken[0].stage == TTIR else "use `ttrt extract`"
            raise Error(f"this is {taken[0].stage}, which the compiler does not take; {advice}")
        judge = Command(check) if check else Compiler(system, options, limits)
        reducer = Reducer(judge, Path(output), inputs_beside(output), seed, on_try)
        for draft in drafts(taken, Path(name).name):
            if found := reducer.reduce(draft, inputs):
                return found
        passes = "the command passes" if check else "it compiles, and agrees with XLA"
        raise Error(f"there is nothing to reduce: {passes}")


def inputs_beside(output: PathLike) -> Path:
    return Path(output).with_suffix(".inputs.safetensors")
