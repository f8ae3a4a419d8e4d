"""`ttrt compile`: StableHLO to a binary, with no card."""

from collections.abc import Mapping
from pathlib import Path

from ttrt.commands.console import Console
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.errors import located
from ttrt.files import write_file
from ttrt.stablehlo.extra import require_jax


def compile_file(
    source: str,
    output: str | None,
    system: str | None,
    options: Mapping[str, str],
    console: Console,
) -> None:
    target = output or Path(source).with_suffix(".ttnn")
    require_no_overwrite({"-o": target}, filter(None, [source, system]))
    require_jax()
    from ttrt.stablehlo.compiler import compile_stablehlo
    from ttrt.stablehlo.module import labelled, read_text

    text = read_text(source)
    with located(source):
        compiled = compile_stablehlo(labelled(text, Path(source).name), system, options)
    write_file(target, compiled.data)
    console.say(f"wrote {target}")
