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
from benchmarks.corruptions import Corrupted, corrupted
from benchmarks.verdict_models import SOURCES, Build, build
from ttrt.compare.outputs import check_outputs
from ttrt.ir.program import Binary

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
    passed: bool
    passed_before: bool
    effect: float = 0.0
    """The RMS error that a fault adds to the healthy run's, as a share of the spread."""


def _passes(binary: Binary, output: torch.Tensor, expected: torch.Tensor) -> tuple[float, bool]:
    outputs = [ttrt.Tensor.from_torch(output)]
    (check,) = check_outputs(binary, binary.programs[0], outputs, [expected], ttrt.Limits())
    return check.verdict.severity, check.passed


def _error(output: torch.Tensor, expected: torch.Tensor) -> float:
    """The mean square error, as a share of the variance. Masks and rows' offsets are left out."""

    def variance(values: torch.Tensor) -> float:
        values = values.where(expected.abs() < 1e8, torch.nan)
        return float((values - values.nanmean(-1, keepdim=True)).square().nanmean())

    return variance(output.double() - expected) / variance(expected.double())


def _trials(name: str, precision: str, made: Build, wrong: Sequence[Corrupted]) -> Iterator[Trial]:
    def trial(kind: str, output: torch.Tensor, expected: torch.Tensor) -> Trial:
        before = ttrt.judge(output, expected, _LARGEST_VALUE_RULE[precision], precision)
        return Trial(name, precision, kind, *_passes(made.binary, output, expected), before.passed)

    with ttrt.open_mesh() as mesh:
        outputs = [mesh.submit(made.binary, run.inputs)[0].to_torch() for run in made.runs]
    for output, run in zip(outputs, made.runs, strict=True):
        yield from (trial("healthy", output, expected) for expected in run.expected.values())
    *_, expected = made.runs[0].expected.values()
    noise = _error(outputs[0], expected)
    for each in wrong:
        effect = math.sqrt(max(_error(each.output, expected) - noise, 0))
        yield trial(each.kind, each.output, expected)._replace(effect=effect)


def _blames(made: Build, wrong: Sequence[Corrupted]) -> Iterator[str]:
    """What `compare_ops` says of a healthy run, and of each fault in one op."""
    inputs = made.runs[0].inputs
    with ttrt.open_mesh() as mesh:
        found = ttrt.compare_ops(made.binary, inputs, mesh=mesh)
        yield "a healthy run passes" if found.passed else f"a healthy run fails: {found.reason}"
        for fault in (each.fault for each in wrong if each.fault and len(each.fault.ops) == 1):
            found = ttrt.compare_ops(made.binary, inputs, hooks=[fault], mesh=mesh)
            if not found.first_failure:
                yield "a fault is missed"
            elif found.first_failure.op not in fault.ops:
                yield "another op is named"
            else:
                yield f"the faulty op is named{' as the cause' * bool(found.cause)}"


def _line(title: str, trials: Sequence[Trial], should_pass: bool) -> str:
    cells = []
    for outcomes in [t.passed for t in trials], [t.passed_before for t in trials]:
        errors = sum(passed != should_pass for passed in outcomes)
        cells.append(f"{errors} ({errors / max(len(trials), 1):.1%})")
    return f"| {title} | {len(trials)} | {' | '.join(cells)} |"


def _report(trials: Sequence[Trial]) -> None:
    healthy = [each for each in trials if each.kind == "healthy"]
    wrong = [each for each in trials if each.kind != "healthy"]
    print("| | Runs | Misjudged | By the largest value |\n|---|---|---|---|")
    print(_line("Healthy", healthy, True))
    print(_line("Corrupted", wrong, False))
    for precision in _LARGEST_VALUE_RULE:
        print(_line(f"In {precision}", [t for t in wrong if t.precision == precision], False))
    for low, high in pairwise(_EFFECTS):
        title = f"{low:.0%} to {high:.0%}" if high < math.inf else f"{low:.0%} or more"
        chosen = [each for each in wrong if low <= each.effect < high]
        print(_line(f"That change the output by {title}", chosen, False))
    closest = max(healthy, key=lambda each: each.severity)
    print(f"\nClosest healthy run: {closest.name} in {closest.precision}, {closest.severity:.0%}")
    for each in trials:
        if each.passed != (each.kind == "healthy"):
            print(f"Misjudged: {each.name} in {each.precision}, {each.kind}, {each.effect:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdict", description=__doc__)
    parser.add_argument("models", nargs="*", help=f"some of {', '.join(SOURCES)}; default: all")
    parser.add_argument("--cache", type=Path, default=platformdirs.user_cache_path("ttrt-verdict"))
    parser.add_argument("--compare", action="store_true", help="also see what compare_ops blames")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - SOURCES.keys():
        parser.error(f"there is no model {min(unknown)}")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    trials: list[Trial] = []
    blames: Counter[str] = Counter()
    for name in arguments.models or SOURCES:
        for precision in SOURCES[name].precisions:
            made = build(name, precision, arguments.cache)
            wrong = list(corrupted(made.binary, made.runs[0].inputs, f"{name} {precision}"))
            trials += _trials(name, precision, made, wrong)
            blames.update(_blames(made, wrong) if arguments.compare else ())
            del made
    _report(trials)
    for outcome, count in sorted(blames.items()):
        print(f"compare_ops: {outcome}: {count}")


if __name__ == "__main__":
    main()
