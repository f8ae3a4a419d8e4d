"""What `ttrt run` prints about a program that has run."""

from ttrt.commands.console import Console, counted
from ttrt.commands.describe import describe_values
from ttrt.commands.options import RunOptions
from ttrt.commands.run_record import Judgement, ProgramRun
from ttrt.ir.ports import input_ports, output_ports
from ttrt.ir.types import mesh_text
from ttrt.tensor.shards import same_bits


def print_summary(
    ran: ProgramRun, judgement: Judgement, options: RunOptions, console: Console
) -> None:
    console.say(_headline(ran))
    if ran.inputs.values:
        console.say(f"  {counted(len(ran.inputs.values), 'input')}: {ran.inputs.origin}", "quiet")
    for index, output in enumerate(ran.execution.outputs):
        console.say(f"  output {index}: {output.type}, {describe_values(output.contents.shards())}")
    if options.loops > 1 and ran.mesh.stats:
        counts = ", ".join(f"{name} {count}" for name, count in sorted(ran.mesh.stats.items()))
        console.say(f"  caches: {counts}", "quiet")
    for line in ran.memory.summary() if ran.memory else ():
        console.say(f"  {line}")
    if options.print_input_output_tensors:
        _print_tensors(ran, console)
    _log_upstream_checks(ran, options, console)
    _print_judgement(ran, judgement, options, console)


def _headline(ran: ProgramRun) -> str:
    ops = counted(sum(len(each.ops) for each in ran.binary.reachable(ran.program)), "op")
    ranks, times = ran.mesh.engine.grid.transport.ranks, ran.execution.nanoseconds
    where = f"a {mesh_text(ran.mesh.shape)} mesh" + f" over {ranks} ranks" * (ranks > 1)
    took = f"{times[0] / 1e6:,.1f} ms"
    if len(times) > 1:
        took += f", and {times[-1] / 1e6:,.1f} ms in the last of {len(times)} loops"
    return f"{ran.binary.name}: ran {ran.program} ({ops}) on {where} in {took}"


def _print_judgement(
    ran: ProgramRun, judgement: Judgement, options: RunOptions, console: Console
) -> None:
    for check in judgement.outputs:
        console.verdict(str(check), check.passed)
    for line in judgement.details:
        console.say(f"    {line}", "quiet")
    for comparison in judgement.comparisons:
        heading, *findings = comparison.summary()
        console.say(f"  {heading}")
        for line in findings:
            console.verdict(line, comparison.passed)
    for fault in judgement.faults:
        console.warn(f"error: {ran.binary.name}: {fault}")
    if judgement.mismatches and options.compare and ran.inputs.generated:
        console.say("  random weights can amplify rounding; try real --inputs", "quiet")
    if judgement.outputs or judgement.comparisons or judgement.faults:
        console.verdict("FAIL" if judgement.failures else "PASS", not judgement.failures)
    else:
        console.say("  ran; nothing to compare with")


def _print_tensors(ran: ProgramRun, console: Console) -> None:
    outputs = [output.contents.shards() for output in ran.execution.outputs]
    for port in (*input_ports(ran.program), *output_ports(ran.program)):
        shards = ran.inputs.shards(port.index) if port.role == "input" else outputs[port.index]
        for device, shard in enumerate(shards):
            for line in f"{port}, device {device}: {shard}".splitlines():
                console.say(f"  {line}")


def _log_upstream_checks(ran: ProgramRun, options: RunOptions, console: Console) -> None:
    """`--identity` and `--non-zero` only log, as upstream means them to."""
    for index, output in enumerate(ran.execution.outputs):
        shards = output.contents.shards()
        if options.non_zero and not any(shard.bool().any() for shard in shards):
            console.warn(f"warning: output {index} is all zeros")
        if options.identity and index < len(ran.program.inputs):
            pairs = zip(ran.inputs.shards(index), shards, strict=True)
            if not all(same_bits(a.double(), b.double()) for a, b in pairs):
                console.warn(f"warning: output {index} is not identical to input {index}")
