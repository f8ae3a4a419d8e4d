import re
from typing import Any

import click

from ttrt_cli import flags
from ttrt_cli.terminal import open_console


def _op_range(_: click.Context, __: click.Parameter, given: str) -> range:
    found = re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", given)
    if not found or not (ops := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise click.BadParameter("give an op's number, or the first and the last, such as 12:15")
    return ops


@click.command("extract", cls=flags.Command)
@click.argument("path", type=flags.PATH)
@click.option(
    "--ops", required=True, metavar="A[:B]", callback=_op_range, help="Op A, or A up to and with B."
)
@click.option("-o", "--output", required=True, type=flags.PATH, help="The name of the case.")
@click.option("--function", metavar="NAME", help="The one that has the ops, if it is a called one.")
@click.option("--program-index", type=click.IntRange(0), default=0, help="The program to run.")
@flags.inputs
@flags.seed
@click.option("--source", type=flags.PATH, help="An earlier stage, for the expected outputs.")
@flags.stage
@flags.schema
@flags.native_code
def command(**values: Any) -> None:
    """Cut ops out as a saved case.

    The case holds the operands that they get in a run.
    """
    from ttrt.commands.extract import ExtractOptions, extract_case

    extract_case(ExtractOptions(**values), open_console())
