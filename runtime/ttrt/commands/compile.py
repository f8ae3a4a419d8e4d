"""`ttrt compile`: StableHLO to a binary, with no card."""

from collections.abc import Mapping
from pathlib import Path

from ttrt.commands.console import Console
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.errors import abridged, located
from ttrt.files import write_file
from ttrt.formats.loader import read_dumps
from ttrt.formats.mlir.dumps import choose, notice
from ttrt.formats.mlir.stages import STABLEHLO, VHLO
from ttrt.stablehlo.extra import require_jax


def compile_file(
    source: str,
    output: str | None,
    system: str | None,
    options: Mapping[str, str],
    console: Console,
    *,
    stage: str | None = None,
    function: str | None = None,
) -> None:
    target = output or Path(source).with_suffix(".ttnn")
    require_no_overwrite({"-o": target}, filter(None, [source, system]))
    require_jax()
    from ttrt.stablehlo.compiler import compile_stablehlo
    from ttrt.stablehlo.dumped import chosen, entries_of
    from ttrt.stablehlo.module import labelled

    dumps = read_dumps(source)
    with located(source):
        taken = choose(dumps, stage, (VHLO, STABLEHLO))
        found = entries_of(taken, Path(source).name)
        entry = chosen(found, function)
        if len(dumps) > 1 and len(taken) == 1:
            console.warn(f"note: {source} has {notice(dumps, taken)}")
        if len(found) > 1 and function is None:
            console.warn(
                f"note: {source} has {len(found)} functions, and {abridged(entry.name)} "
                "is compiled. --function takes another"
            )
        compiled = compile_stablehlo(labelled(entry.text), system, options)
    write_file(target, compiled.data)
    console.say(f"wrote {target}")
