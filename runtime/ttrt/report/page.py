"""One offline HTML page about a run."""

import base64
import hashlib
import html
import json
import sys
from collections.abc import Sequence
from importlib import resources
from string import Template

from ttrt.card.check import Account
from ttrt.compare.findings import Comparison
from ttrt.compare.outputs import OutputCheck
from ttrt.errors import printable
from ttrt.executor.memory_profile import MemoryProfile
from ttrt.files import PathLike, write_file
from ttrt.pipeline.outcome import Outcome
from ttrt.report.data import report_data

_SCRIPTS = (
    *("report_model.js", "report_charts.js", "report_table.js", "report_detail.js"),
    *("report_memory.js", "report_navigation.js", "report.js"),
)


def write_report(
    path: PathLike,
    title: str,
    comparison: Comparison | None = None,
    checks: Sequence[OutputCheck] = (),
    memory: Account | MemoryProfile | None = None,
) -> None:
    """Write a page that needs no other file and no network. Parts not given are left out.

    `checks` are those against expected outputs; a comparison brings its own.
    """
    comparisons = [] if comparison is None else [comparison]
    card = memory.account() if isinstance(memory, MemoryProfile) else memory
    write_page(path, title, Outcome(checks=list(checks), comparisons=comparisons, card=card))


def write_page(path: PathLike, title: str, outcome: Outcome, command: Sequence[str] = ()) -> None:
    """`command` has the words of the command line. The default is this process's."""
    data = json.dumps(report_data(outcome, command or sys.argv), separators=(",", ":"))
    style, script = _asset("report.css"), "\n".join(map(_asset, _SCRIPTS))
    page = Template(_asset("report.html")).substitute(
        title=html.escape(printable(title)),
        data=data.replace("<", r"\u003c"),  # Only "<" can end or derail a script element.
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
    )
    write_file(path, page)


def _asset(name: str) -> str:
    return resources.files("ttrt.report").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    """How a Content-Security-Policy names the one inline source that it allows."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
