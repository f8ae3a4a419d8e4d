import sys
from typing import Any

import click

from ttrt.commands.options import SuiteOptions
from ttrt.commands.suite import run_suite
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("test", cls=flags.Command)
@flags.paths
@flags.switch("--update", "Record the cases. Existing inputs and tolerances are kept.")
@click.option("-j", "--jobs", type=click.IntRange(1), default=1, metavar="N", help="Workers.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="S",
    help="Seconds that one case may take.",
)
@click.option("--junit", type=flags.PATH, help="Write the results as JUnit XML.")
@flags.limits
@flags.arithmetic
@flags.strict
@flags.schema
@flags.native_code
def command(**values: Any) -> None:
    """Check or record saved cases. Each is a .ttnn or .mlir with .inputs and .expected files."""
    sys.exit(run_suite(SuiteOptions(**values), open_console()))
