import sys

import click

from ttrt.compare.limits import Limits
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("bisect", cls=flags.Command)
@click.argument("path", metavar="FOLDER-OR-LOG", type=flags.PATH)
@flags.inputs
@flags.seed
@click.option("--graph", type=click.IntRange(1), metavar="N", help="Which of several, from 1.")
@flags.limits
def command(
    path: str, inputs: tuple[str, ...], seed: int, graph: int | None, **limits: float | None
) -> None:
    """Name the first stage or pass that computes something else, and the op."""
    from ttrt.commands.bisect import bisect_stages

    sys.exit(bisect_stages(path, inputs, seed, graph, Limits(**limits), open_console()))
