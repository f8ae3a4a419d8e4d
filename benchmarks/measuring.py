"""Interleaved measurements, peers in other environments, and the rows of the table."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
LARGE = ROOT / "benchmarks" / "programs"
TTRT = [sys.executable, "-m", "ttrt_cli"]
HEADER = "| Work | ttrt | Peer | Its figure | Ratio | Target |\n|---|---|---|---|---|---|"

Samples = Sequence[float]


class Peers(NamedTuple):
    ttnn: Path | None
    jax: Path | None
    decode: Path | None = None
    """A compiled decode step of Falcon3-7B, to run in place of the one that is built."""
    dump: Path | None = None
    """A large program to check, in place of GPT-2."""


@dataclass
class Row:
    work: str
    ours: Samples
    peer: str
    theirs: Samples | None
    target: float | None = None
    unit: str = "ms"

    @property
    def ratio(self) -> float:
        return statistics.median(self.ours) / statistics.median(self.theirs or ())

    def __str__(self) -> str:
        cells = [self.work, self._figure(self.ours), self.peer, "missing", "", ""]
        if self.theirs:
            cells[3:5] = self._figure(self.theirs), f"{self.ratio:.2f}x"
        if self.theirs and self.target:
            cells[5] = f"{self.target:g}x, {'met' if self.ratio <= self.target else '**missed**'}"
        return f"| {' | '.join(cells)} |"

    def _figure(self, samples: Samples) -> str:
        """The median, and half the interquartile range as a share of it."""
        median = statistics.median(samples)
        value = median * (1e3 if self.unit == "ms" else 2**-20)
        text = f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"
        if len(samples) < 3:
            return text
        low, _, high = statistics.quantiles(samples, n=4, method="inclusive")
        return f"{text} ±{(high - low) / 2 / median:.0%}"


def geometric_mean(rows: Sequence[Row], target: float) -> Row:
    """Of rows that have one peer."""
    ours, theirs = (
        [statistics.geometric_mean(statistics.median(samples or ()) for samples in side)]
        for side in ([row.ours for row in rows], [row.theirs for row in rows])
    )
    return Row(f"The geometric mean of those {len(rows)}", ours, rows[0].peer, theirs, target)


def timed(work: Callable[[], object]) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        result = work()
        seconds = time.perf_counter() - start
        del result  # Freeing it is not part of the work.
        return seconds

    return measure


def interleaved(rounds: int, *measures: Callable[[], Any]) -> list[list[Any]]:
    """The samples of each measure, taken in turn, after one round to warm up."""
    table = [[measure() for measure in measures] for _ in range(rounds + 1)]
    return [list(column) for column in zip(*table[1:], strict=True)]


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def whole_process(*command: object) -> Callable[[], Usage]:
    def measure() -> Usage:
        # A child's peak starts at its parent's size, so a small launcher stands between.
        launcher = [sys.executable, "-S", ROOT / "benchmarks" / "launcher.py", *map(str, command)]
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            done = subprocess.run(
                launcher, cwd=folder, env=environment, capture_output=True, text=True
            )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        output, _, usage = done.stdout.rstrip().rpartition("\n")
        return Usage(*json.loads(usage), output)

    return measure


@contextmanager
def remote(python: Path, script: str, *arguments: object) -> Iterator[Callable[[str], Any]]:
    """A peer in its own environment. It answers each line on its input with a line of JSON."""
    command = [python, ROOT / "benchmarks" / "peers" / script, *map(str, arguments)]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            command, cwd=folder, text=True, stderr=subprocess.DEVNULL, **pipes
        ) as peer,
    ):

        def ask(request: str) -> Any:
            assert peer.stdin and peer.stdout
            print(request, file=peer.stdin, flush=True)
            for line in peer.stdout:
                if line.startswith("answer "):  # Peers log to the same stream.
                    return json.loads(line.removeprefix("answer "))
            raise RuntimeError(f"{script} ended early; run it with {python} to see why")

        yield ask


def require(condition: object, what: str) -> None:
    if not condition:
        raise RuntimeError(f"the results differ: {what}: {condition}")
