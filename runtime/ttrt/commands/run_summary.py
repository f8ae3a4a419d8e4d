"""What `ttrt run` prints about a program that has run."""

from ttrt.commands.console import Console
from ttrt.commands.describe import count_nonfinite, describe_values, worst_elements
from ttrt.commands.options import RunOptions, warn_of_idle
from ttrt.commands.summary import say_what_failed, say_what_passed
from ttrt.compare.wording import counted
from ttrt.ir.ports import input_ports, output_ports
from ttrt.ir.types import mesh_text
from ttrt.pipeline.outcome import Execution, Outcome
from ttrt.tensor.shards import same_bits

_OUTPUTS_SHOWN = 8


def print_summary(outcome: Outcome, options: RunOptions, console: Console) -> None:
    if not (ran := outcome.execution):
        say_what_failed(outcome, console)
        _print_memory(outcome, console)
        return
    warn_of_idle(outcome.coverage.idle_overrides if outcome.coverage else (), console)
    _print_headline(ran, console)
    say_what_failed(outcome, console)
    _print_golden_misses(ran, options.golden_diff_topk, console)
    for line in outcome.ranking.lines() if outcome.ranking else ():
        console.say(f"  {line}")
    if ran.feed.values:
        inputs = counted(len(ran.feed.values), "input")
        console.phrases(f"  {inputs}:", ran.feed.origin, tone="quiet")
    if console.verbose or not (outcome.checks or outcome.comparisons):
        _print_outputs(ran, console)
    if options.loops > 1 and ran.mesh.stats:
        counts = ", ".join(f"{name} {count}" for name, count in sorted(ran.mesh.stats.items()))
        console.paragraph(f"caches: {counts}", "quiet")
    _print_memory(outcome, console)
    if options.print_input_output_tensors:
        _print_tensors(ran, console)
    _log_upstream_checks(ran, options, console)
    say_what_passed(outcome, console)


def _print_headline(ran: Execution, console: Console) -> None:
    ops = counted(sum(len(each.ops) for each in ran.binary.reachable(ran.program)), "op")
    ranks, times = ran.mesh.engine.grid.transport.ranks, ran.nanoseconds
    where = f"a {mesh_text(ran.mesh.shape)} mesh" + f" over {ranks} ranks" * (ranks > 1)
    phrases = [f"ran {ran.program} ({ops}) on {where} in {times[0] / 1e6:,.1f} ms"]
    if len(times) > 1:
        phrases[0] += ","
        phrases.append(f"and {times[-1] / 1e6:,.1f} ms in the last of {len(times)} loops")
    console.phrases(f"{ran.binary.name}:", *phrases)


def _print_memory(outcome: Outcome, console: Console) -> None:
    for line in outcome.card.lines() if outcome.job.memory and outcome.card else ():
        console.say(f"  {line}")


def _print_golden_misses(ran: Execution, count: int, console: Console) -> None:
    if not ran.goldens:
        return
    for check in ran.goldens.comparison().known_outputs:
        if not check.passed:
            actual = ran.outputs[check.index].contents.shards()[check.device]
            golden = ran.goldens.goldens[f"output_{check.index}"][check.device]
            for line in worst_elements(actual, golden, count):
                console.paragraph(f"output {check.index}, {line}", "quiet")


def _print_outputs(ran: Execution, console: Console) -> None:
    """A decoder returns two caches for each layer, so the later outputs are only counted."""
    outputs = ran.outputs
    shown = outputs if len(outputs) <= _OUTPUTS_SHOWN + 1 else outputs[:_OUTPUTS_SHOWN]
    for index, output in enumerate(shown):
        values = describe_values(output.contents.shards())
        console.phrases(f"  output {index}: {output.type},", values)
    if others := outputs[len(shown) :]:
        spoiled = sum(count_nonfinite(output.contents.shards()) > 0 for output in others)
        console.say(f"  {len(others):,} more outputs, {spoiled or 'none'} with NaN or Inf")


def _print_tensors(ran: Execution, console: Console) -> None:
    outputs = [output.contents.shards() for output in ran.outputs]
    for port in (*input_ports(ran.program), *output_ports(ran.program)):
        shards = ran.feed.shards(port.index) if port.role == "input" else outputs[port.index]
        for device, shard in enumerate(shards):
            for line in f"{port}, device {device}: {shard}".splitlines():
                console.say(f"  {line}")


def _log_upstream_checks(ran: Execution, options: RunOptions, console: Console) -> None:
    """`--identity` and `--non-zero` only log, as upstream means them to."""
    for index, output in enumerate(ran.outputs):
        shards = output.contents.shards()
        if options.non_zero and not any(shard.bool().any() for shard in shards):
            console.warn(f"warning: output {index} is all zeros")
        if options.identity and index < len(ran.program.inputs):
            pairs = zip(ran.feed.shards(index), shards, strict=True)
            if not all(same_bits(a.double(), b.double()) for a, b in pairs):
                port = input_ports(ran.program)[index]
                console.warn(f"warning: output {index} is not identical to {port}")
