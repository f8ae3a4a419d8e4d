"""Tensor files, cases and intermediates of format 1, as the first release wrote them."""

import pytest

import ttrt
from support import DATA, PROGRAMS
from ttrt.formats.tensors.reading import read_outputs

RELEASED = DATA / "released"


def test_a_saved_case_passes():
    assert ttrt.run_case(RELEASED / "sum.ttnn").passed


def test_outputs_that_were_saved_as_safetensors_under_another_extension_open():
    program = ttrt.load(RELEASED / "sum.ttnn").programs[0]
    (saved,), _ = read_outputs(RELEASED / "sum.outputs.npz", program)
    assert sorted(saved.tolist()) == pytest.approx([1.72372, 1.80641], abs=1e-5)


@pytest.mark.parametrize(
    ("case", "results"), [("extra/conditional_loop", 52), ("newer/traced_convolutions", 53)]
)
def test_each_intermediate_still_names_its_op(case, results):
    path = PROGRAMS / f"{case}.ttnn"
    binary = ttrt.load(path)
    inputs = ttrt.read_inputs(path.with_suffix(".inputs.safetensors"), binary)
    checker = ttrt.FileChecker(RELEASED / f"{path.stem}.intermediates.safetensors")
    ttrt.open_mesh(binary.mesh_shape).submit(binary, inputs, hooks=[checker])
    assert checker.comparison().passed and len(checker.comparison().rows) == results
