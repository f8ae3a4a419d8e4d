"""Run many saved cases in workers. The calling process needs no torch."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ttrt.cases import pool
from ttrt.cases.layout import as_expected
from ttrt.cases.results import FileResult, Status
from ttrt.cases.search import find_cases
from ttrt.compare.limits import Limits
from ttrt.files import PathLike


def run_cases(
    paths: Sequence[PathLike],
    *,
    update: bool = False,
    jobs: int = 1,
    timeout: float | None = None,
    limits: Limits | None = None,
    schema: PathLike | None = None,
    allow_native_code: bool = False,
    arithmetic: str | None = None,
    strict: bool = False,
    on_result: Callable[[FileResult], None] = lambda result: None,
) -> list[FileResult]:
    """Check the cases in `paths`, which are binaries or folders; with `update`, record them."""
    cases = find_cases(paths, recording=update)
    workers = max(1, min(jobs, len(cases)))
    check = partial(
        _run_in_worker,
        update=update,
        limits=limits,
        schema=schema and os.fspath(schema),
        allow_native_code=allow_native_code,
        arithmetic=arithmetic,
        strict=strict,
    )
    job = pool.Workload(check, cases, workers, partial(_prepare_worker, workers), timeout)
    results: dict[str, FileResult] = {}
    with pool.answers(job) as answers:
        for position, result, seconds, failure in answers:
            case = cases[position]
            if failure:
                result = as_expected(FileResult(case, Status.ERROR, [f"{case}: {failure}"]))
            results[case] = replace(result, seconds=seconds)
            on_result(results[case])
    return [results[case] for case in cases]


def _prepare_worker(workers: int) -> None:
    import torch

    import ttrt.cases.case  # noqa: F401

    torch.set_num_threads(max(1, torch.get_num_threads() // workers))


def _run_in_worker(case: str, **options: Any) -> FileResult:
    from ttrt.cases.case import run_case

    return run_case(case, **options)
