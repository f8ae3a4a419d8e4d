"""What `ttrt run` prints about a program that has run, before any verdict."""

from ttrt.commands.console import Console, counted
from ttrt.commands.describe import describe_values
from ttrt.commands.program_run import ProgramRun
from ttrt.ir.types import mesh_text
from ttrt.tensor.shards import same_bits


def summarise(run: ProgramRun, console: Console) -> None:
    console.say(_headline(run))
    if run.inputs.values:
        console.say(f"  {counted(len(run.inputs.values), 'input')}: {run.inputs.origin}", "quiet")
    for index, output in enumerate(run.outputs):
        console.say(f"  output {index}: {output.type}, {describe_values(output.contents.shards())}")
    if run.options.loops > 1 and run.mesh.stats:
        counts = ", ".join(f"{name} {count}" for name, count in sorted(run.mesh.stats.items()))
        console.say(f"  caches: {counts}", "quiet")
    for line in run.memory.summary() if run.memory else ():
        console.say(f"  {line}")
    if run.options.print_input_output_tensors:
        _print_tensors(run, console)
    _log_upstream_checks(run, console)


def _headline(run: ProgramRun) -> str:
    ops = counted(sum(len(each.ops) for each in run.binary.reachable(run.program)), "op")
    ranks, times = run.mesh.engine.grid.transport.ranks, run.nanoseconds
    where = f"a {mesh_text(run.mesh.shape)} mesh" + f" over {ranks} ranks" * (ranks > 1)
    took = f"{times[0] / 1e6:,.1f} ms"
    if len(times) > 1:
        took += f", and {times[-1] / 1e6:,.1f} ms in the last of {len(times)} loops"
    return f"{run.binary.name}: ran {run.program} ({ops}) on {where} in {took}"


def _print_tensors(run: ProgramRun, console: Console) -> None:
    sides = {
        "input": run.inputs.shards(),
        "output": [output.contents.shards() for output in run.outputs],
    }
    for role, values in sides.items():
        for index, shards in enumerate(values):
            for device, shard in enumerate(shards):
                for line in f"{role} {index}, device {device}: {shard}".splitlines():
                    console.say(f"  {line}")


def _log_upstream_checks(run: ProgramRun, console: Console) -> None:
    """`--identity` and `--non-zero` only log, as upstream means them to."""
    for index, output in enumerate(run.outputs):
        if run.options.non_zero and not any(
            shard.bool().any() for shard in output.contents.shards()
        ):
            console.warn(f"warning: output {index} is all zeros")
        for given in run.inputs.shards()[index : index + 1] if run.options.identity else ():
            pairs = zip(given, output.contents.shards(), strict=True)
            if not all(same_bits(a.double(), b.double()) for a, b in pairs):
                console.warn(f"warning: output {index} is not identical to input {index}")
