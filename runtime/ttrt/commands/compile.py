"""`ttrt compile`: StableHLO to a binary, with no card."""

from collections.abc import Mapping
from pathlib import Path

from ttrt.commands.console import Console
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.compare.source.extra import require_jax
from ttrt.errors import located
from ttrt.files import write_file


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
    from ttrt.compare.source.module import labelled, read_text
    from ttrt.frameworks.compiler import compile_stablehlo

    text = read_text(source)
    with located(source):
        compiled = compile_stablehlo(labelled(text, Path(source).name), system, options)
    write_file(target, compiled.data)
    console.say(f"wrote {target}")
