"""How often the verdict fails a healthy run, or passes a corrupted one.

    python -m benchmarks.verdict [NAME ...]

By default it takes the models that were set aside, and the small programs. It needs the extra
`compile`, and keeps the binaries and weights, 2 GB in all, in `--cache`.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import platformdirs
import torch

import ttrt
from benchmarks.corruptions import corrupted
from benchmarks.verdict_models import SET_ASIDE, SOURCES, build
from benchmarks.verdict_programs import PROGRAMS
from ttrt.cases.writing import case_files
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.graph import Returned
from ttrt.compare.jitter import Jitter
from ttrt.compare.outputs import check_outputs, read_expected

_HEALTHY, _SEEDS = "healthy", 12


class Trial(NamedTuple):
    name: str
    kind: str
    passed: bool
    severity: float
    effect: float = 0.0
    """How far a fault moves the output, as a multiple of the healthy run's RMS error."""


class _Remembering(RepeatableRun):
    """All the faults of one build are judged by the same controls, those of the healthy run."""

    def control(self, jitter: Jitter | None) -> Returned:
        key = "benchmark", jitter and (jitter.seed, jitter.gain)
        if key not in self._known:
            self._known[key] = super().control(jitter)
        return self._known[key]


def _distance(one: torch.Tensor, other: torch.Tensor) -> float:
    """Masks and the offsets of rows are left out."""
    errors = (one.double() - other).where(other.abs() < 1e8, torch.nan)
    return math.sqrt((errors - errors.nanmean(-1, keepdim=True)).square().nanmean())


def _model_trials(name: str, precision: str, cache: Path) -> Iterator[Trial]:
    binary, given = build(name, precision, cache)
    title, mesh = f"{name} in {precision}", ttrt.open_mesh()

    def trial(kind: str, output: torch.Tensor, expected: torch.Tensor) -> Trial:
        (check,) = check_outputs(run, [ttrt.Tensor.from_torch(output)], [expected], ttrt.Limits())
        return Trial(title, kind, check.passed, check.verdict.severity)

    for inputs, references in reversed(given):
        run = _Remembering(binary, inputs, mesh=mesh)
        start = time.process_time()
        healthy = run.submit()[0].to_torch()
        plain = time.process_time() - start
        yield from (trial(_HEALTHY, healthy, each) for each in list(references.values())[:1])
        judged = time.process_time() - start
        yield from (trial(_HEALTHY, healthy, each) for each in list(references.values())[1:])
    print(f"{title}: a judged run takes {judged / plain:.1f} plain runs of {plain:.2f} s")
    *_, expected = references.values()
    for kind, output in corrupted(binary, inputs, f"{name} {precision}"):
        effect = _distance(output, healthy) / _distance(healthy, expected)
        yield trial(kind, output, expected)._replace(effect=effect)


def _program_trials(name: str, dtype: str) -> Iterator[Trial]:
    program = PROGRAMS[name]
    model = ttrt.compile(program.function, *program.arguments(dtype, 0))
    for seed in range(_SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            _, inputs, outputs, _ = case_files(
                model.save(f"{folder}/case", *program.arguments(dtype, seed))
            )
            run = RepeatableRun(
                model.binary, ttrt.read_inputs(inputs, model.binary), mesh=model.mesh
            )
            expected, _ = read_expected(outputs, run.program)
            checks = check_outputs(run, run.submit(), expected, ttrt.Limits())
        worst = max((check.verdict for check in checks), key=lambda verdict: verdict.badness)
        severity = 0 if worst.integers and worst else worst.severity
        yield Trial(f"{name} in {dtype}, seed {seed}", _HEALTHY, worst.passed, severity)


def _trials(name: str, cache: Path) -> Iterator[Trial]:
    if name in PROGRAMS:
        return (x for dtype in ("float32", "bfloat16") for x in _program_trials(name, dtype))
    return (x for each in SOURCES[name].precisions for x in _model_trials(name, each, cache))


def _report(trials: Sequence[Trial]) -> None:
    healthy = [each for each in trials if each.kind == _HEALTHY]
    faults = [each for each in trials if each.kind != _HEALTHY]
    closest = max(healthy, key=lambda each: each.severity)
    print(f"Healthy runs failed: {sum(not each.passed for each in healthy)} of {len(healthy)}")
    print(f"The closest to its limit: {closest.name}, at {closest.severity:.0%}")
    for title, is_large in ("at least", True), ("under", False):
        group = [each for each in faults if (each.effect >= 2) == is_large]
        caught = sum(not each.passed for each in group)
        print(f"Faults of {title} twice the healthy error caught: {caught} of {len(group)}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.verdict", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(SOURCES | PROGRAMS)}")
    parser.add_argument("--cache", type=Path, default=platformdirs.user_cache_path("ttrt-verdict"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*SOURCES, *PROGRAMS}:
        parser.error(f"there is no model {min(unknown)}")
    arguments.cache.mkdir(parents=True, exist_ok=True)
    jax.config.update("jax_num_cpu_devices", 8)
    trials: list[Trial] = []
    for name in arguments.names or [*PROGRAMS, *SET_ASIDE]:
        for each in _trials(name, arguments.cache):
            trials.append(each)
            if each.passed != (each.kind == _HEALTHY):
                figures = f"{each.effect:.1f} healthy errors, {each.severity:.0%} of its limit"
                print(f"Misjudged: {each.name}, {each.kind}, {figures}", flush=True)
    _report(trials)


if __name__ == "__main__":
    main()
