"""What real compilers hoist, against JAX and PyTorch. tests/data/host/record.py made the data."""

import lzma

import numpy as np
import pytest
from numpy.testing import assert_allclose
from safetensors.torch import load_file

import ttrt
from support import DATA

HOST = DATA / "host"


@pytest.mark.parametrize("dialect", ["ttir", "llvm"])
def test_every_kind_of_hoisted_op_gives_what_jax_does(dialect):
    binary = ttrt.load(lzma.decompress((HOST / f"{dialect}.mlir.xz").read_bytes()))
    names = {op.name for program in binary.programs for op in program.ops}
    moves = {"load_cached", "get_device", "to_layout", "to_device", "typecast", "deallocate"}
    assert names - moves == {"cpu"}
    assert {function.dialect for function in binary.host_functions.values()} == {dialect}
    outputs = ttrt.open_mesh().submit(binary, load_file(HOST / "inputs.safetensors"), "main")
    with np.load(HOST / "expected.npz") as expected:
        for name, output in zip(expected, outputs, strict=True):
            assert_allclose(output.to_torch(), expected[name], 1e-5, 1e-6, err_msg=name)


def test_a_binary_without_its_library_matches_its_expected_outputs():
    outcome = ttrt.run_case(DATA / "awkward" / "missing_host_code.ttnn")
    assert outcome.passed, outcome.messages
