"""Check or record one saved case: `NAME.ttnn` or `NAME.mlir`, with its inputs and outputs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ttrt.card.choice import arithmetic_named
from ttrt.cases.layout import EXPECTED, INPUTS, XFAIL, as_expected, beside, is_present
from ttrt.cases.results import FileResult, Status, status_of
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import vacuous_output
from ttrt.errors import Error
from ttrt.executor.generate import generate_inputs
from ttrt.files import PathLike
from ttrt.formats.loader import load
from ttrt.formats.tensors.files import read_tensors, write_tensors
from ttrt.formats.tensors.keys import numbered
from ttrt.ir.program import Binary
from ttrt.pipeline.job import Job
from ttrt.pipeline.outcome import Outcome
from ttrt.pipeline.recorded import recorded_arithmetic, with_arithmetic
from ttrt.pipeline.run import run
from ttrt.tensor.shards import Shard, same_bits
from ttrt.tensor.tensor import Tensor


def run_case(
    path: PathLike,
    *,
    update: bool = False,
    limits: Limits | None = None,
    schema: PathLike | None = None,
    allow_native_code: bool = False,
    arithmetic: str | None = None,
    strict: bool = False,
) -> FileResult:
    """Check one case in this process, or with `update` record it. Failures are not raised.

    `limits` and `arithmetic` replace the case's own, and recording stores the arithmetic and the
    tolerance. With `strict`, the card's warnings fail the case. A case that is expected to fail
    is never recorded, since its expected outputs are the right ones.
    """
    result = FileResult(str(path), Status.PASS)
    try:
        binary, expected = _load(Path(path), schema), beside(path, EXPECTED)
        recorded_in = recorded_arithmetic(expected) if is_present(expected) else "torch"
        job = Job(
            arithmetic=arithmetic or recorded_in,
            allow_native_code=allow_native_code,
            limits=limits or Limits(),
            strict=strict,
        )
        if update and not is_present(beside(path, XFAIL)):
            outcome, notes = _record(binary, path, job)
        else:
            outcome, notes = _check(binary, path, job), []
            is_other = recorded_in not in (
                "torch",
                str(arithmetic_named(arithmetic or recorded_in)),
            )
            if outcome.failing_outputs and is_other:
                notes.append(f"it was recorded with the arithmetic {recorded_in}")
        result.add(status_of(outcome), [*outcome.failures, *notes])
        result.warnings = outcome.warnings
        if outcome.coverage:
            result.modelled_ops = outcome.coverage.counts()
            result.idle_overrides = outcome.coverage.idle_overrides
    except Error as error:
        result.add(Status.ERROR, [str(error)])
    return as_expected(result)


def _check(binary: Binary, path: PathLike, job: Job) -> Outcome:
    inputs, expected = beside(path, INPUTS), beside(path, EXPECTED)
    if not is_present(expected):
        raise Error(f"{expected} is missing; record it with `ttrt test --update`")
    needs_file = binary.programs[0].inputs or is_present(inputs)
    return run(binary, replace(job, inputs=[inputs] if needs_file else [], expected=expected))


def _record(binary: Binary, path: PathLike, job: Job) -> tuple[Outcome, list[str]]:
    """The run, and what the user should know of the recording."""
    inputs, expected = beside(path, INPUTS), beside(path, EXPECTED)
    old, stated = read_tensors(expected) if is_present(expected) else (None, {})
    generated = None
    if not is_present(inputs):
        generated = generate_inputs(binary, allow_native_code=job.allow_native_code)
    outcome = run(binary, replace(job, inputs=[inputs]), values=generated)
    outputs = outcome.outputs
    if lack := vacuous_output(outputs) if outputs else "the program has no outputs":
        advice = f"; save inputs that suit it as {inputs}" if "NaN" in lack else ""
        raise Error(f"not recorded: {lack}, so a check would show nothing{advice}")
    notes = _oddities(outputs)

    tensors = numbered("output", [output.contents.shards() for output in outputs])
    metadata = with_arithmetic(stated, arithmetic_named(job.arithmetic or "torch"))
    if job.limits.tolerance is not None:
        metadata["tolerance"] = repr(job.limits.tolerance)
    if generated is not None:
        write_tensors(inputs, numbered("input", generated))
        if generated and old is not None:
            notes.append(f"{inputs} was missing, so the case has new, generated inputs")
    if old is None or metadata != stated or not _same_tensors(old, tensors):
        write_tensors(expected, tensors, metadata)
    return outcome, notes


def _load(path: Path, schema: PathLike | None) -> Binary:
    if not is_present(path):
        for rest in (beside(path, ending) for ending in (EXPECTED, INPUTS)):
            if is_present(rest):
                raise Error(
                    f"{path}: the case has lost its binary, and {rest.name} is still here; "
                    "compile it again, or delete the case's other files"
                )
    return load(path, schema)


def _oddities(outputs: Sequence[Tensor]) -> list[str]:
    """Outputs that are empty, or have values that are not finite."""
    notes = []
    for index, output in enumerate(outputs):
        shards = output.contents.shards()
        size = shards[0].numel()
        if not size:
            notes.append(f"output {index} is empty")
        elif count := max(int((~shard.isfinite()).sum()) for shard in shards):
            notes.append(f"output {index} has {count:,} of {size:,} values NaN or Inf")
    return notes


def _same_tensors(old: dict[str, Shard], new: dict[str, Shard]) -> bool:
    return old.keys() == new.keys() and all(
        (shard.shape, shard.dtype) == (new[key].shape, new[key].dtype)
        and same_bits(shard, new[key])
        for key, shard in old.items()
    )
