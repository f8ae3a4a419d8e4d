"""Check or record one saved case: `NAME.ttnn` or `NAME.mlir`, with its inputs and outputs."""

from collections.abc import Sequence
from pathlib import Path

from ttrt.card.check import check_card
from ttrt.card.choice import arithmetic_named
from ttrt.cases.arithmetic import recorded_arithmetic, with_arithmetic
from ttrt.cases.card import mention, refusal
from ttrt.cases.layout import EXPECTED, INPUTS, XFAIL, as_expected, beside, is_present
from ttrt.cases.results import FileResult, Status
from ttrt.compare.coverage import coverage
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import check_outputs, read_expected, vacuous_output
from ttrt.errors import Error
from ttrt.executor.generate import generate_inputs
from ttrt.executor.inputs import Input
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.files import PathLike
from ttrt.formats.loader import load
from ttrt.formats.tensors.files import read_tensors, write_tensors
from ttrt.formats.tensors.keys import numbered
from ttrt.formats.tensors.reading import open_inputs
from ttrt.ir.program import Binary
from ttrt.report.judgement import Judgement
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
        case = _Case(Path(path), schema, allow_native_code, arithmetic)
        warnings = check_card(case.binary, 0)
        if warnings and strict:
            result.add(Status.ERROR, [refusal(warnings)])
        elif warnings:
            result.warnings.append(mention(warnings))
        if case.arithmetic.models_chip:
            modelled = coverage(case.binary, mesh=case.open_mesh())
            result.modelled_ops = modelled.counts()
            result.idle_overrides = modelled.idle_overrides
        if update and not is_present(beside(path, XFAIL)):
            result.add(Status.PASS, case.record(limits or Limits()))
        elif failures := case.check(limits or Limits()):
            result.add(Status.MISMATCH, failures)
    except Error as error:
        result.add(Status.ERROR, [str(error)])
    return as_expected(result)


class _Case:
    def __init__(
        self, path: Path, schema: PathLike | None, allow_native_code: bool, arithmetic: str | None
    ) -> None:
        self.binary = _load(path, schema)
        self._inputs, self._expected = beside(path, INPUTS), beside(path, EXPECTED)
        self._allow_native_code = allow_native_code
        is_recorded = is_present(self._expected)
        self._recorded_in = recorded_arithmetic(self._expected) if is_recorded else "torch"
        self.arithmetic = arithmetic_named(arithmetic or self._recorded_in)

    def check(self, limits: Limits) -> list[str]:
        """What fails, with the worst first."""
        binary, program = self.binary, self.binary.programs[0]
        if not is_present(self._expected):
            raise Error(f"{self._expected} is missing; record it with `ttrt test --update`")
        expected, stated = read_expected(self._expected, program)
        needs_file = program.inputs or is_present(self._inputs)
        outputs = self._run(open_inputs(self._inputs, binary) if needs_file else [])
        checks = check_outputs(binary, program, outputs, expected, limits.over(stated))
        failures = Judgement(checks).failures
        if failures and self._recorded_in not in ("torch", str(self.arithmetic)):
            failures.append(f"it was recorded with the arithmetic {self._recorded_in}")
        return failures

    def record(self, limits: Limits) -> list[str]:
        """What the user should know of the recording."""
        old, stated = read_tensors(self._expected) if is_present(self._expected) else (None, {})
        generated = None
        if not is_present(self._inputs):
            generated = generate_inputs(self.binary, allow_native_code=self._allow_native_code)
        inputs = open_inputs(self._inputs, self.binary) if generated is None else generated
        outputs = self._run(inputs)
        if lack := vacuous_output(outputs) if outputs else "the program has no outputs":
            advice = f"; save inputs that suit it as {self._inputs}" if "NaN" in lack else ""
            raise Error(f"not recorded: {lack}, so a check would show nothing{advice}")
        notes = _oddities(outputs)

        tensors = numbered("output", [output.contents.shards() for output in outputs])
        metadata = with_arithmetic(stated, self.arithmetic)
        if limits.tolerance is not None:
            metadata["tolerance"] = repr(limits.tolerance)
        if generated is not None:
            write_tensors(self._inputs, numbered("input", generated))
            if generated and old is not None:
                notes.append(f"{self._inputs} was missing, so the case has new, generated inputs")
        if old is None or metadata != stated or not _same_tensors(old, tensors):
            write_tensors(self._expected, tensors, metadata)
        return notes

    def open_mesh(self) -> Mesh:
        shape, trusted = self.binary.mesh_shape, self._allow_native_code
        return open_mesh(shape, allow_native_code=trusted, arithmetic=str(self.arithmetic))

    def _run(self, inputs: Sequence[Input]) -> list[Tensor]:
        with self.open_mesh() as mesh:
            return mesh.submit(self.binary, inputs)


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
