from typing import Any

import click

from ttrt.compare.limits import Limits
from ttrt_cli import flags
from ttrt_cli.compile import compiler_flags
from ttrt_cli.terminal import open_console


@click.command("reduce", cls=flags.Command)
@click.argument("source", type=flags.PATH)
@click.option("-o", "--output", type=flags.PATH, required=True, help="The small module.")
@click.option(
    "--check",
    metavar="COMMAND",
    help="A shell command that fails on the module, which takes the place of {} or comes last. "
    "Default: compile it, and compare its results with XLA's.",
)
@flags.stage
@flags.inputs
@flags.seed
@compiler_flags
@flags.limits
def command(source: str, output: str, **settings: Any) -> None:
    """Shrink StableHLO or TTIR while it fails in the same way."""
    from ttrt.commands.reduce import reduce_file

    limits = Limits(**{name: settings.pop(name) for name in ("pcc", "tolerance", "atol", "rtol")})
    reduce_file(source, output, open_console(), limits=limits, **settings)
