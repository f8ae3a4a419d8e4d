import os
import sys
from contextlib import suppress
from typing import Any

import click

import ttrt
from ttrt.commands.console import SilentConsole
from ttrt.commands.options import RunOptions
from ttrt.errors import abridged
from ttrt_cli import flags
from ttrt_cli.terminal import open_console


@click.command("run", cls=flags.Command)
@flags.paths
@flags.inputs
@click.option("--expected", type=flags.PATH, help="Outputs to check against, in the same forms.")
@click.option("--save-outputs", type=flags.PATH, help="Write the outputs, as the extension says.")
@flags.switch("--compare", "Check each op on each device against a float64 execution.")
@click.option("--source", type=flags.PATH, help="Check each op against an earlier stage.")
@click.option("--source-stage", help="As --stage, for --source. Default: the earliest.")
@click.option("--save-intermediates", type=flags.PATH, help="Write every op's results.")
@click.option(
    "--expected-intermediates", type=flags.PATH, help="Check each op against such a file."
)
@flags.report
@flags.verbose
@flags.limits
@flags.arithmetic
@flags.strict
@flags.execution
@flags.switch("--check-memory-leak", "Fail if a tensor is neither freed nor returned.")
@flags.results
@click.option("--ones-density", type=click.IntRange(1), default=1, hidden=True)
@click.option("--golden-diff-topk", type=click.IntRange(0), default=10, hidden=True)
@click.option("--dirty-tensor-schedule", default="", hidden=True)
@flags.switch("--save-golden-tensors")
@flags.switch("--print-input-output-tensors")
@flags.switch("--debugger")
@flags.switch("--identity")
@flags.switch("--non-zero")
@flags.ignored(
    *("--use-loc-for-kernel-name", "--blocking-cq", "--enable-perf-trace"),
    *("--disable-device-address-validation", "--disable-swap-binary-operands"),
    *("--disable-read-update-index-for-kv-cache", "--disable-blackhole-workarounds"),
    atol_allclose=float,
    rtol_allclose=float,
    memory_log_level=str,
    kernel_source_dir=str,
)
def command(**values: Any) -> None:
    """Run binaries, MLIR dumps of any stage, or folders of them."""
    options = RunOptions(**values, command_line=flags.command_line())
    if options.enable_golden and options.init:
        click.echo("note: --init turns --enable-golden off", err=True)
        options.enable_golden = False
    if under_torchrun():
        sys.exit(_run_as_rank(options))

    from ttrt.commands.run import run

    sys.exit(run(options, open_console())[0])


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def _run_as_rank(options: RunOptions) -> int:
    import torch.distributed

    from ttrt.commands.run import run

    try:
        torch.distributed.init_process_group("gloo")
    except (RuntimeError, ValueError) as error:
        raise ttrt.Error(f"cannot reach the other ranks: {abridged(str(error), 300)}") from error
    console = SilentConsole() if torch.distributed.get_rank() else open_console()
    status, _ = run(options, console, distributed=True)
    if status != 1:  # After an error, the other ranks may be waiting for something else.
        with suppress(RuntimeError):  # torch 2.6 can hang if it ends a group straight after use.
            torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    return status
