"""Flags that several commands share."""

from collections.abc import Callable
from typing import Any

import click
from click.shell_completion import CompletionItem

from ttrt import Error
from ttrt.arithmetic.overrides import NAMES
from ttrt.card.system import SYSTEMS
from ttrt.cases.search import find_files
from ttrt.commands.overwrites import UsageError
from ttrt.compare.limits import Limits
from ttrt.device.memory import DEFAULT_L1_SMALL_BYTES

Decorator = Callable[[Any], Any]

PATH = click.Path(readable=False)
"""Unchecked, so that a missing file fails with status 1 and does not stop the others."""

_COMMAND_LINE, VERBOSE = "ttrt.command_line", "ttrt.verbose"
# These came later than the flags that `--ar`, `--o`, `--st`, `--so` and `--se` stand for.
_YIELDING_FLAGS = ("--arithmetic", "--override", "--stage", "--source-stage", "--second-stage")


class Command(click.Command):
    """Takes any unambiguous prefix of a flag, as upstream's scripts may rely on."""

    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        flags = [flag for parameter in self.get_params(context) for flag in parameter.opts]

        def expanded(argument: str) -> str:
            name, equals, value = argument.partition("=")
            matches = [flag for flag in flags if flag.startswith(name)]
            matches = [flag for flag in matches if flag not in _YIELDING_FLAGS] or matches
            unambiguous = name.startswith("--") and len(matches) == 1
            return matches[0] + equals + value if unambiguous else argument

        context.meta[_COMMAND_LINE] = ["ttrt", self.name, *args]
        end = args.index("--") if "--" in args else len(args)
        return super().parse_args(context, [*map(expanded, args[:end]), *args[end:]])

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except UsageError as error:
            raise click.UsageError(str(error), context) from None


def command_line() -> list[str]:
    """The words of the command that is running."""
    return list(click.get_current_context().meta[_COMMAND_LINE])


def group(*decorators: Decorator) -> Decorator:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def switch(name: str, help: str | None = None) -> Decorator:
    """A flag with no value. One with no help is upstream's, and stays out of `--help`."""
    return click.option(name, is_flag=True, help=help, hidden=help is None)


def ignored(*switches: str, **valued: Any) -> Decorator:
    """Upstream's flags that only tune hardware."""
    quietly: dict[str, Any] = {"hidden": True, "expose_value": False}
    return group(
        *(click.option(name, is_flag=True, **quietly) for name in switches),
        *(click.option(f"--{n.replace('_', '-')}", type=t, **quietly) for n, t in valued.items()),
    )


def system(name: str, help: str) -> Decorator:
    def complete(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem]:
        names = [CompletionItem(system) for system in SYSTEMS if system.startswith(typed)]
        return names or [CompletionItem(typed, type="file")]

    return click.option(name, metavar="SYSTEM", shell_complete=complete, help=help)


def _limit(name: str, help: str) -> Decorator:
    def checked(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
        try:
            Limits(**{name: value})
        except Error as error:
            raise click.BadParameter(str(error)) from None
        return value

    return click.option(f"--{name}", type=float, callback=checked, help=help)


paths = click.argument("paths", nargs=-1, required=True, type=PATH)
schema = click.option(
    "--schema", type=PATH, help="A tt-mlir checkout or .bfbs to read binaries with, exactly."
)
stage = click.option(
    "--stage",
    help="Which dump of a log to take: a stage such as ttir, a dump's name or number, or a pass. "
    "Default: the latest stage.",
)
native_code = switch("--allow-native-code", "Let a binary run the host code that it carries.")
strict = switch("--strict", "Fail if a card would refuse the program or run out of memory.")
inputs = click.option(
    "--inputs",
    type=PATH,
    multiple=True,
    help="A .safetensors, .npz, .npy, .pt or .tensorbin file, a checkpoint or a folder; may be "
    "repeated. Default: generated.",
)
verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, value: context.meta.update({VERBOSE: value}),
    help="Also print the figures and limits behind the answer.",
)
seed = click.option("--seed", default=0, help="Seed for generated inputs.")
report = click.option("--report", type=PATH, help="Write the findings as one HTML page.")
arithmetic = group(
    click.option(
        "--arithmetic",
        metavar="|".join(NAMES),
        shell_complete=lambda _, __, typed: [name for name in NAMES if name.startswith(typed)],
        help="How ops round. Default: as the expected outputs were recorded, or else torch.",
    ),
    click.option(
        "--override",
        metavar="SETTING=VALUE[@OPS]",
        multiple=True,
        help="Change compute configs, as in fidelity=HiFi4@matmul; may be repeated.",
    ),
)
limits = group(
    _limit("pcc", "Lowest correlation that passes."),
    _limit("tolerance", "Error that passes, as a share of the largest expected value."),
    _limit("atol", "Absolute error that passes. By default, limits follow precision."),
    _limit("rtol", "Relative error that passes, on top of --atol."),
)
results = group(
    switch("--save-artifacts", "Keep the binary and its tensors, as upstream does."),
    click.option(
        "--artifact-dir", type=PATH, default="ttrt-artifacts", help="The artifact folder."
    ),
    switch("--clean-artifacts", "First delete what ttrt wrote there."),
    click.option("--result-file", type=PATH, help="Default: <command>_results.json."),
    click.option("--log-file", type=PATH, default="", help="Also write what is printed here."),
)
execution = group(
    click.option("--program-index", default="all", help="An index or name. Default: all public."),
    click.option("--loops", type=click.IntRange(1), default=1, metavar="N", help="Runs of each."),
    seed,
    click.option(
        "--init",
        type=click.Choice(("scaled", "randn", "arange", "ones", "zeros")),
        help="How to generate inputs. Default: scaled, which is randn with smaller weights.",
    ),
    system("--system", "A system's name or .ttsys file. Default: the binary's own."),
    schema,
    stage,
    native_code,
    switch("--enable-golden", "Check against the goldens embedded in the binary."),
    switch("--memory", "Report the peak use of device memory."),
    switch("--benchmark"),
    switch("--disable-ttrt-callbacks"),
    click.option(
        "--l1-small-size", type=click.IntRange(0), default=DEFAULT_L1_SMALL_BYTES, hidden=True
    ),
    click.option("--trace-region-size", type=click.IntRange(0), default=0, hidden=True),
    ignored(
        *("--ignore-version", "--enable-program-cache", "--disable-eth-dispatch"),
        *("--dump-kernels", "--load-kernels"),
        fabric_config=str,
        dump_device_rate=int,
    ),
)


def require_one_binary(paths: tuple[str, ...], *suffixes: str, **flags: str | None) -> None:
    """These flags each name one file to write, which several binaries would overwrite."""
    given = [name for name, value in flags.items() if value]
    if given and len(find_files(paths, ".ttnn", *suffixes)) > 1:
        raise click.UsageError(f"--{given[0].replace('_', '-')} needs exactly one binary")
