"""TTIR as a whole program: meshes, calls, memory, and what is written from it."""

import numpy as np
import pytest

import ttrt
from fuzz.seeds import ttir_seeds
from support import normal
from ttir.texts import dims, one_op, results
from ttrt.formats.binaries.writing import to_bytes

*_, CALLS, SHARDED = (seed.decode() for seed in ttir_seeds())
X, W = normal(4, 2), normal(2, 6)


def test_loops_branches_and_composites_call_their_functions():
    assert results(CALLS, [np.int32(3)])[0].tolist() == [48]


@pytest.mark.parametrize("written", [False, True])
def test_a_weight_that_arrives_sharded_may_be_given_whole(written):
    binary = ttrt.load(SHARDED.encode())
    binary = ttrt.load(to_bytes(binary)) if written else binary
    assert (binary.stage, binary.programs[0].inputs[1].shape) == ("TTIR", (2, 3))
    (output,) = ttrt.open_mesh((1, 2)).submit(binary, [X, W])
    np.testing.assert_allclose(output.shards()[0], X @ W + [0, 1, 2, 0, 1, 2], atol=1e-6)


def test_a_test_of_the_compiler_gets_the_mesh_of_its_options():
    gather = one_op("ttir.all_gather", "all_gather_dim = 0, cluster_axis = 1", [X], [normal(8, 2)])
    text = f'// RUN: ttmlir-opt --ttir-to-ttnn-backend-pipeline="mesh-shape=1,2" %s\n{gather}'
    np.testing.assert_array_equal(results(text, [[X, -X]])[0][1], np.vstack([X, -X]))


def chain(length, type):
    ops = (f'%{n + 1} = "ttir.neg"(%{n}) : ({type}) -> {type}\n' for n in range(length))
    return f"func.func @f(%0: {type}) -> {type} {{\n{''.join(ops)}return %{length} : {type}\n}}"


def test_only_live_tensors_count_against_the_host_and_none_against_a_card(monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", "4")
    binary = ttrt.load(chain(50, "tensor<512x512xf32>").encode())
    ttrt.open_mesh().submit(binary, [normal(512, 512)], hooks=[ttrt.Hook()])
    assert not ttrt.check_card(ttrt.load(chain(2, "tensor<100000x100000xf32>").encode()))


@pytest.mark.parametrize(
    ("name", "attributes", "message"),
    [
        ("novel", "", r"\(ttir.novel\) on line 3, column 7 is not supported"),
        ("reverse", f"dimensions = {dims([0])}, twice", "does not know its attribute twice"),
        ("reverse", 'dimensions = "all"', "its attribute dimensions cannot be 'all'"),
        ("sum", "keep_dim = true", r"\(ttir.sum\) on line 3, .*shape \[1, 1\], but is declared"),
        ("moe_gpt", "", "particular to the hardware"),
    ],
)
def test_an_error_names_the_op_as_the_text_has_it(name, attributes, message):
    with pytest.raises(ttrt.Error, match=message):
        results(one_op(f"ttir.{name}", attributes, [X], [X]), [X])
