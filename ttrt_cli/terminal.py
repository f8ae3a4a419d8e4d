"""Colour, tables and progress bars on a terminal; plain text anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from ttrt.commands.console import Console, Tone
from ttrt_cli import flags

_STYLES = {"plain": "", "good": "green", "bad": "red", "warning": "yellow", "quiet": "dim"}


def open_console() -> Console:
    verbose = click.get_current_context().meta.get(flags.VERBOSE, False)
    return _Terminal(verbose) if sys.stdout.isatty() else Console(verbose)


class _Terminal(Console):
    """rich is imported only here, since piped runs should not wait for it."""

    def __init__(self, verbose: bool) -> None:
        import rich.console

        super().__init__(verbose)
        self._rich = rich.console.Console(markup=False, emoji=False, highlight=False)

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[], None]]:
        from rich.progress import Progress

        with Progress(console=self._rich, transient=True) as bar:
            task = bar.add_task("", total=total)
            yield lambda: bar.advance(task)

    def show(self, text: str, tone: Tone) -> None:
        self._rich.print(text, style=_STYLES[tone], soft_wrap=True)

    def show_table(self, cells: list[list[str]], lines: list[str]) -> None:
        from rich import box
        from rich.table import Column, Table
        from rich.text import Text

        table = Table(
            *(Column(header, overflow="fold") for header in cells[0]), box=box.SIMPLE_HEAD
        )
        for row in cells[1:]:
            table.add_row(*map(Text, row))
        self._rich.print(table)
