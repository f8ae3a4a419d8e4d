"""How often the default rule fails a healthy run of a published model, or passes a corrupted one.

    python -m benchmarks.verdict [--compare] [MODEL ...]

It needs the extra `compile`, and keeps the binaries and weights, 4 GB in all, in `--cache`.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import platformdirs
import torch

import ttrt
from benchmarks.corruptions import Fault, Values, corrupted
from benchmarks.verdict_models import SOURCES, build
from ttrt.compare.findings import Comparison
from ttrt.compare.outputs import check_outputs

_DEFAULT = "Default rule"
_EFFECTS = (0.0, 0.03, 0.1, math.inf)
_LARGEST_VALUE_RULE = {
    "float32": ttrt.Limits(pcc=0.99, tolerance=1e-3),
    "bfloat16": ttrt.Limits(pcc=0.99, tolerance=4e-2),
    "bfloat8_b": ttrt.Limits(pcc=0.99, tolerance=8e-2),
}
"""The first release's default: a share of the largest value, and a correlation."""


class Trial(NamedTuple):
    name: str
    precision: str
    kind: str
    severity: float
    passes: dict[str, bool]
    """By the heading of each way to judge."""
    effect: float = 0.0
    """The RMS error that a fault adds to the healthy run's, as a share of the spread."""
    noise: float = 0.0
    """The healthy run's own."""


def _error(output: torch.Tensor, expected: torch.Tensor) -> float:
    """The mean square error, as a share of the variance. Masks and rows' offsets are left out."""

    def variance(values: torch.Tensor) -> float:
        values = values.where(expected.abs() < 1e8, torch.nan)
        return float((values - values.nanmean(-1, keepdim=True)).square().nanmean())

    return variance(output.double() - expected) / variance(expected.double())


class _Trials:
    """Of one build. If there are `blames` to count, each run is also compared op by op."""

    def __init__(self, name: str, precision: str, cache: Path, blames: Counter[str] | None) -> None:
        self._name, self._precision, self._blames = name, precision, blames
        (self._binary, self._runs), self._mesh = build(name, precision, cache), ttrt.open_mesh()

    def __iter__(self) -> Iterator[Trial]:
        outputs = [self._mesh.submit(self._binary, run.inputs)[0].to_torch() for run in self._runs]
        compared = [self._compared(run.inputs) for run in self._runs]
        for output, run, found in zip(outputs, self._runs, compared, strict=True):
            yield from (self._trial("healthy", output, e, found) for e in run.expected.values())
        inputs, (*_, expected) = self._runs[0].inputs, self._runs[0].expected.values()
        noise = _error(outputs[0], expected)
        for each in corrupted(self._binary, inputs, f"{self._name} {self._precision}"):
            in_the_run = each.fault or each.inputs
            found = self._compared(each.inputs or inputs, each.fault) if in_the_run else compared[0]
            effect = math.sqrt(max(_error(each.output, expected) - noise, 0))
            trial = self._trial(each.kind, each.output, expected, found)
            yield trial._replace(effect=effect, noise=math.sqrt(noise))

    def _compared(self, inputs: list[Values], fault: Fault | None = None) -> Comparison | None:
        if self._blames is None:
            return None
        hooks = [fault] if fault else []
        found = ttrt.compare_ops(self._binary, inputs, hooks=hooks, mesh=self._mesh)
        if fault and len(fault.ops) == 1:
            self._blames[_blame(found, fault)] += 1
        return found

    def _trial(self, kind: str, output: Values, wanted: Values, found: Comparison | None) -> Trial:
        binary, precision = self._binary, self._precision
        sides = binary, binary.programs[0], [ttrt.Tensor.from_torch(output)], [wanted]
        (check,) = check_outputs(*sides, ttrt.Limits())
        before = ttrt.judge(output, wanted, _LARGEST_VALUE_RULE[precision], precision)
        passes = {_DEFAULT: check.passed, "By the largest value": before.passed}
        if found is not None:
            (excused,) = check_outputs(*sides, ttrt.Limits(), found)
            passes["With `--compare`"] = excused.passed and found.passed
        return Trial(self._name, precision, kind, check.verdict.severity, passes)


def _blame(found: Comparison, fault: Fault) -> str:
    if not found.first_failure:
        return "a fault is missed"
    if found.first_failure.op not in fault.ops:
        return "another op is named"
    return f"the faulty op is named{' as the cause' * bool(found.cause)}"


def _report(trials: Sequence[Trial]) -> None:
    healthy = [each for each in trials if each.kind == "healthy"]
    wrong = [each for each in trials if each.kind != "healthy"]
    groups = {"Healthy": healthy, "Corrupted": wrong}
    groups |= {f"… in {p}": [t for t in wrong if t.precision == p] for p in _LARGEST_VALUE_RULE}
    for low, high in pairwise(_EFFECTS):
        title = f"{low:.0%} to {high:.0%}" if high < math.inf else f"{low:.0%} or more"
        groups[f"… by {title}"] = [each for each in wrong if low <= each.effect < high]
    groups["… by less than twice a healthy run's error"] = [
        each for each in wrong if each.effect < 2 * each.noise
    ]
    ways = list(trials[0].passes)
    print(f"| | Runs | {' | '.join(ways)} |\n|---|---|{'---|' * len(ways)}")
    for title, group in groups.items():
        errors = (sum(t.passes[way] != (t.kind == "healthy") for t in group) for way in ways)
        cells = (f"{count} ({count / max(len(group), 1):.1%})" for count in errors)
        print(f"| {title} | {len(group)} | {' | '.join(cells)} |")
    closest = max(healthy, key=lambda each: each.severity)
    print(f"\nClosest healthy run: {closest.name} in {closest.precision}, {closest.severity:.0%}")
    for each in trials:
        if each.passes[_DEFAULT] != (each.kind == "healthy"):
            print(f"Misjudged: {each.name} in {each.precision}, {each.kind}, {each.effect:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdict", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(SOURCES)}; default: all")
    parser.add_argument("--cache", type=Path, default=platformdirs.user_cache_path("ttrt-verdict"))
    parser.add_argument("--compare", action="store_true", help="also compare each run op by op")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - SOURCES.keys():
        parser.error(f"there is no model {min(unknown)}")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    trials: list[Trial] = []
    blames: Counter[str] = Counter()
    for name in arguments.models or SOURCES:
        for precision in SOURCES[name].precisions:
            counted = blames if arguments.compare else None
            trials += _Trials(name, precision, arguments.cache, counted)
    _report(trials)
    for outcome, count in sorted(blames.items()):
        print(f"compare_ops: {outcome}: {count}")


if __name__ == "__main__":
    main()
