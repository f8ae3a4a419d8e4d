import click

from ttrt_cli import flags
from ttrt_cli.terminal import open_console


def _settings(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    entries = [entry.partition("=") for entry in given]
    if not all(name and equals for name, equals, _ in entries):
        raise click.BadParameter("write each as NAME=VALUE, such as optimization_level=1")
    return {name: value for name, _, value in entries}


compiler_flags = flags.group(
    flags.system("--system", "A system's name or .ttsys file. Default: the smallest Wormhole."),
    click.option(
        "--option",
        "options",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_settings,
        help="A compiler option; may be repeated.",
    ),
)


@click.command("compile", cls=flags.Command)
@click.argument("source", type=flags.PATH)
@click.option("-o", "--output", type=flags.PATH, help="Default: SOURCE as .ttnn.")
@compiler_flags
@flags.stage
@click.option("--function", help="Which of several to compile, by name or number.")
def command(
    source: str,
    output: str | None,
    system: str | None,
    options: dict[str, str],
    stage: str | None,
    function: str | None,
) -> None:
    """Compile StableHLO or VHLO to a binary, with no card. Needs the extra `compile`."""
    from ttrt.commands.compile import compile_file

    compile_file(source, output, system, options, open_console(), stage=stage, function=function)
