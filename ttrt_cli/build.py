from pathlib import Path

import click

import ttrt
from ttrt.errors import located, printable
from ttrt.files import write_file
from ttrt_cli import flags


@click.command("build", cls=flags.Command)
@click.argument("source", type=flags.PATH)
@click.option("-o", "--output", type=flags.PATH, help="Default: SOURCE as .ttnn, if there is none.")
@flags.schema
def command(source: str, output: str | None, schema: str | None) -> None:
    """Turn the JSON of `ttrt read --json` back into a binary."""
    from ttrt.formats.ttnn.checkout import load_schema
    from ttrt.formats.ttnn.json_form import from_json

    exact = load_schema(schema) if schema else None
    with located(source):
        data = from_json(Path(source).read_bytes(), exact)
        ttrt.load(data, schema)
    target = output or Path(source).with_suffix(".ttnn")
    if not output and Path(target).exists():  # It is likely the compiler's own binary.
        raise ttrt.Error(f"{target} exists; name the file to write with -o, even if it is this one")
    write_file(target, data)
    click.echo(printable(f"wrote {target}"))
