import sys
from typing import Any

import click

from ttrt.commands.options import DiffOptions
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("diff", cls=flags.Command)
@click.argument("first", type=flags.PATH)
@click.argument("second", type=flags.PATH)
@flags.inputs
@flags.seed
@click.option("--program-index", type=click.IntRange(0), default=0, help="The program of each.")
@flags.limits
@flags.arithmetic
@flags.report
@flags.verbose
@flags.schema
@click.option("--second-schema", type=flags.PATH, help="For SECOND, if it is not --schema.")
@flags.stage
@click.option("--second-stage", help="For SECOND. --stage is for FIRST.")
@flags.native_code
def command(**values: Any) -> None:
    """Find where two builds or stages of one program part. Both run on the same inputs."""
    from ttrt.commands.diff import diff

    sys.exit(diff(DiffOptions(**values, command_line=flags.command_line()), open_console()))
