"""`ttrt reduce`: shrink a module while it fails in the same way."""

from typing import TYPE_CHECKING, Any

from ttrt.commands.console import Console
from ttrt.commands.overwrites import require_no_overwrite
from ttrt.compare.wording import counted
from ttrt.stablehlo.progress import progress
from ttrt.triage.reduction import inputs_beside, reduce

if TYPE_CHECKING:
    from ttrt.triage.reducer import Reduction


def reduce_file(source: str, output: str, console: Console, **settings: Any) -> None:
    written = {"-o": output, "the inputs beside -o": str(inputs_beside(output))}
    require_no_overwrite(written, filter(None, [source, settings["system"], *settings["inputs"]]))
    sizes: list[int] = []

    def say_progress(found: "Reduction") -> None:
        if not sizes:
            console.paragraph(f"{source}: {found.failure}", indent="")
        if found.ops not in sizes[-1:]:
            sizes.append(found.ops)
            console.say(f"  {counted(found.ops, 'op')} after try {found.tries + 1}", "quiet")

    try:
        with console.relaying_logs(), progress("reducing"):
            found = reduce(source, output, on_try=say_progress, **settings)
    except KeyboardInterrupt:
        if sizes:
            console.note(f"{output} has the smallest module so far")
        raise
    console.say(f"wrote {output}: {counted(found.ops, 'op')} of {found.ops_before:,}", "good")
    if found.inputs:
        console.say(f"wrote {found.inputs}, on which {found.failure}")
