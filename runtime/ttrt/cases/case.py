"""Saved cases: `NAME.ttnn`, with `NAME.inputs.safetensors` and `NAME.expected.safetensors`."""

from pathlib import Path

from ttrt.cases.outcome import Outcome, Status
from ttrt.compare.limits import Limits
from ttrt.compare.outputs import block_precision, check_values, read_expected
from ttrt.errors import Error
from ttrt.executor.generate import generate_inputs
from ttrt.executor.mesh import open_mesh
from ttrt.files import PathLike
from ttrt.formats.loader import load
from ttrt.formats.tensors.files import numbered, read_safetensors, write_safetensors
from ttrt.formats.tensors.reading import read_inputs
from ttrt.tensor.shards import Shard, same_bits


def run_case(
    path: PathLike,
    *,
    update: bool = False,
    limits: Limits | None = None,
    schema: PathLike | None = None,
    allow_native_code: bool = False,
) -> Outcome:
    """Check one case in this process, or with `update` record it. Failures are not raised.

    Of `limits`, recording stores the tolerance, in the place of any that the case has.
    """
    try:
        binary = load(path, schema)
        inputs_file, expected_file = (
            Path(path).with_suffix(f".{part}.safetensors") for part in ("inputs", "expected")
        )
        if not update and not expected_file.exists():
            raise Error(f"{expected_file} is missing; record it with `ttrt test --update`")
        generated = not inputs_file.exists() and (update or not binary.programs[0].inputs)
        with open_mesh(binary.mesh_shape, allow_native_code=allow_native_code) as mesh:
            inputs = (
                generate_inputs(binary, allow_native_code=allow_native_code)
                if generated
                else read_inputs(inputs_file, binary)
            )
            outputs = mesh.submit(binary, inputs)
        if not update:
            expected, own_limits = read_expected(expected_file, binary.programs[0])
            limits = (limits or Limits()).over(own_limits)
            checks = check_values(outputs, expected, limits, block_precision(binary))
            failures = [str(check) for check in checks if not check.passed]
            return Outcome(str(path), Status.MISMATCH if failures else Status.PASS, failures)

        tensors = numbered("output", [output.contents.shards() for output in outputs])
        old, stated = read_safetensors(expected_file) if expected_file.exists() else (None, {})
        metadata = stated | _tolerance_entry(limits)
        if generated:
            write_safetensors(inputs_file, numbered("input", inputs))
        # safetensors writes metadata in a random order, which would show as a change.
        if old is None or metadata != stated or not _same_tensors(old, tensors):
            write_safetensors(expected_file, tensors, metadata)
        return Outcome(str(path), Status.PASS)
    except Error as error:
        return Outcome(str(path), Status.ERROR, [str(error)])


def _tolerance_entry(limits: Limits | None) -> dict[str, str]:
    return {"tolerance": repr(limits.tolerance)} if limits and limits.tolerance is not None else {}


def _same_tensors(old: dict[str, Shard], new: dict[str, Shard]) -> bool:
    return old.keys() == new.keys() and all(
        (shard.shape, shard.dtype) == (new[key].shape, new[key].dtype)
        and same_bits(shard, new[key])
        for key, shard in old.items()
    )
