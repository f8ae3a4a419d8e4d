"""Show that something slow is under way."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn


@contextmanager
def progress(activity: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show `activity` and a clock while the block runs, if someone is watching.

    Yields a function to call after each of `total` steps.
    """
    console = Console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("ttrt: {task.description}", markup=False),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    watched = console.is_terminal or console.is_jupyter
    with Progress(*columns, console=console, transient=True, disable=not watched) as display:
        task = display.add_task(activity, total=total)
        yield lambda: display.advance(task)
