"""The entry point, and what becomes of each way that a command can end."""

import gc
import io
import signal
import sys
from itertools import chain
from typing import Any, TextIO

import click

import ttrt
from ttrt.commands.console import WIDTH
from ttrt.errors import out_of_memory, printable
from ttrt_cli import (
    bisect,
    build,
    check,
    compile,
    diff,
    extract,
    perf,
    query,
    read,
    reduce,
    run,
    test,
)

_YOUNG_OBJECTS = 500_000
_JOBS = {
    "Run and check": (run, test, check),
    "Find a miscompile": (diff, bisect, reduce, extract),
    "Make a binary": (compile, build),
    "Inspect": (read, query, perf),
}


class _Commands(click.Group):
    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for job, modules in _JOBS.items():
            commands = [module.command for module in modules]
            with formatter.section(job):
                formatter.write_dl([(f"{c.name:7}", c.get_short_help_str(WIDTH)) for c in commands])

    def invoke(self, context: click.Context) -> Any:
        try:
            try:
                return super().invoke(context)
            finally:
                sys.stdout.flush()
        except ttrt.Error as error:
            message, status = f"error: {error}", 1
        except (MemoryError, RuntimeError) as error:
            if not (exhausted := out_of_memory(error)):
                raise
            message, status = f"error: {exhausted}", 1
        except KeyboardInterrupt:
            message, status = "interrupted", 3 if context.invoked_subcommand == "perf" else 130
        except OSError as error:  # Every other file has its own message, so this is our output.
            sys.stdout = io.StringIO()  # Python would fail again on flushing it.
            message, status = f"error: {error.filename or 'standard output'}: {error.strerror}", 1
        click.echo(printable(message), err=True)
        context.exit(status)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": WIDTH},
)
@click.version_option(ttrt.__version__, "-V", "--version", prog_name="ttrt")
@click.option("--gdb", is_flag=True, hidden=True, expose_value=False)
@click.pass_context
def cli(context: click.Context) -> None:
    """Run Tenstorrent .ttnn programs on a simulated mesh, on any CPU.

    Exit status: 0 all passed, 42 only numeric mismatches, 1 any other failure, 2 bad usage.
    """
    if run.under_torchrun() and context.invoked_subcommand != "run":
        raise click.UsageError("only `ttrt run` spreads over ranks; start this without torchrun")


for _module in chain(*_JOBS.values()):
    cli.add_command(_module.command)


class _Stream(io.FileIO):
    """Drops what nobody reads, so that `| head` costs neither files nor the exit status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _reopened(stream: TextIO | None) -> TextIO:
    if stream is None:  # The caller closed it.
        return io.StringIO()
    raw = io.BufferedWriter(_Stream(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(raw, stream.encoding, "backslashreplace", line_buffering=True)


def main() -> None:
    # Ending by an exception lets a file that is half written be removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)
    # Importing torch makes a great many objects and no garbage, and scanning them is slow.
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        cli(prog_name="ttrt")
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # torchrun sends it once any rank has exited.
        gc.freeze()
