import sys
from typing import Any

import click

from ttrt.commands.options import ReadOptions
from ttrt.commands.read import SECTIONS, read
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("read", cls=flags.Command)
@flags.paths
@click.option(
    "--json", type=flags.PATH, help="Write the binary as JSON, for `ttrt build`; - prints it."
)
@click.option("--section", type=click.Choice(SECTIONS), help="Print one part as JSON.")
@click.option(
    "--read-file", type=flags.PATH, help="Where the section goes. Default: read_sections.json."
)
@flags.schema
@flags.stage
@flags.verbose
@flags.results
@flags.ignored("--ignore-version")
def command(**values: Any) -> None:
    """List the programs, inputs, outputs and ops of binaries."""
    flags.require_one_binary(values["paths"], ".ttsys", json=values["json"])
    sys.exit(read(ReadOptions(**values), open_console())[0])
