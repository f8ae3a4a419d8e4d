import sys
from typing import Any

import click

from ttrt.commands.check import check
from ttrt.commands.options import CheckOptions
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("check", cls=flags.Command)
@flags.paths
@flags.system("--system-desc", "A system's name, .ttsys file or folder to fit.")
@flags.strict
@click.option(
    "--l1-small-size",
    type=click.IntRange(0),
    default=DEFAULT_L1_SMALL_BYTES,
    metavar="BYTES",
    help="What the card sets aside in each core's L1 for small tensors.",
)
@flags.stage
@flags.schema
@flags.verbose
@flags.results
def command(**values: Any) -> None:
    """Verify binaries without running them. Lists unsupported ops, and what a card would refuse."""
    sys.exit(check(CheckOptions(**values), open_console())[0])
