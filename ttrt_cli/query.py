import sys
from typing import Any

import click

from ttrt.card.system import COMPILER_HASHES, SYSTEMS
from ttrt.commands.options import QueryOptions
from ttrt.commands.query import query
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("query", cls=flags.Command)
@click.option("--system", type=click.Choice(list(SYSTEMS)), help="Default: TTRT_SYSTEM, or n150.")
@click.option(
    "--schema-hash",
    help=f"The descriptor hash that your compiler expects, or one of {', '.join(COMPILER_HASHES)}.",
)
@flags.switch("--quiet", "Do not print the descriptor.")
@flags.results
@flags.ignored("--disable-eth-dispatch")
def command(**values: Any) -> None:
    """Describe a system. --save-artifacts writes the .ttsys that a compiler needs."""
    sys.exit(query(QueryOptions(**values), open_console())[0])
