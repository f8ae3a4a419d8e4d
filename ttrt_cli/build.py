import click

from ttrt.errors import printable
from ttrt_cli import flags


@click.command("build", cls=flags.Command)
@click.argument("source", type=flags.PATH)
@click.option("-o", "--output", type=flags.PATH, help="Default: SOURCE as .ttnn, if there is none.")
@flags.schema
@flags.stage
def command(source: str, output: str | None, schema: str | None, stage: str | None) -> None:
    """Write a binary from TTNN-dialect text, or from JSON.

    The text is MLIR as the compiler dumps it. The JSON is that of `ttrt read --json`.
    """
    from ttrt.commands.build import build

    click.echo(printable(f"wrote {build(source, output, schema, stage)}"))
