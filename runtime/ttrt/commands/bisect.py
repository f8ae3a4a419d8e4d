"""`ttrt bisect`: name the first stage of the compiler that computes something else."""

from collections.abc import Sequence

from ttrt.commands.console import Console
from ttrt.compare.limits import Limits
from ttrt.errors import abridged
from ttrt.triage.bisection import bisect
from ttrt.triage.stages import Stage

_MISMATCH = 42


def bisect_stages(
    path: str, inputs: Sequence[str], seed: int, graph: int | None, limits: Limits, console: Console
) -> int:
    """Returns the exit status."""

    def say_stage(stage: Stage, result: str) -> None:
        console.paragraph(f"{stage.name}: {abridged(result, 300)}", "quiet")

    origin = ", ".join(inputs) or f"generated inputs (seed {seed})"
    console.say(f"{path}: running its stages on {origin}")
    with console.relaying_logs():
        found = bisect(
            path, inputs=inputs, seed=seed, graph=graph, limits=limits, on_stage=say_stage
        )
    console.paragraph(
        f"{'PASS' if found else 'FAIL'}: {found.reason}", "good" if found else "bad", ""
    )
    if found.first_wrong is None or found.comparison is None:
        return 0
    console.say(f"  right: {found.last_right.place}")
    console.say(f"  wrong: {found.first_wrong.place}")
    for line in found.comparison.summary()[1:]:
        console.say(line)
    return _MISMATCH
