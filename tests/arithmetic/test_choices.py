"""Choosing an arithmetic, overriding compute configs, and counting what is modelled."""

import numpy as np
import pytest
import torch

import ttrt
from arithmetic.recordings import build, compute, digest, recordings
from data.chip.cases import CASES
from support import normal

PLAIN = "matmul/plain/32x256@256x32/bf16_bf16/{}/normal"
SOFTMAX = "softmax/normal/bf16/{}"


@pytest.mark.parametrize(
    ("overrides", "config"),
    [
        ("fidelity=LoFi", "LoFi+acc"),
        ("fidelity=hifi2@matmul", "HiFi2+acc"),
        ("accumulate=bfloat16@0", "HiFi4"),
        ("fidelity=LoFi accumulate=bfloat16@linear,0:3 fidelity=HiFi3", "HiFi3"),
        ("fidelity=LoFi@softmax,1:9,model.py:47", "HiFi4+acc"),
    ],
)
def test_an_override_gives_what_the_chip_gives_with_that_config(overrides, config):
    result = compute(*build(CASES[PLAIN.format("HiFi4+acc")], "blackhole"), f"exact {overrides}")
    assert digest(result) == recordings("blackhole")[PLAIN.format(config)].digest


def test_approximation_can_be_turned_off():
    rough, fine = (
        build(CASES[SOFTMAX.format(f"HiFi4+acc{x}")], "wormhole") for x in ("", "+exact")
    )
    assert digest(compute(*rough, "chip approximate=off")) == digest(compute(*fine, "chip"))
    assert digest(compute(*rough, "chip")) != digest(compute(*fine, "chip"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fast", "choose from torch, chip, exact"),
        ("torch fidelity=LoFi", "needs the arithmetic chip or exact"),
        ("chip speed=high", "these are: fidelity=LoFi"),
        ("chip fidelity=HiFi9", "choose from LoFi, HiFi2"),
        ("chip fidelity=LoFi@matmull", "is not an op's name"),
    ],
)
def test_a_bad_choice_says_what_there_is(text, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.open_mesh(arithmetic=text)


def test_coverage_sorts_the_ops_that_compute():
    builder = ttrt.Builder()
    x = builder.input((32, 32), "bfloat16")
    (x,) = builder.add("matmul", x, x)
    (x,) = builder.add("reshape", x, shape=[1, 32, 32])
    (x,) = builder.add("exp", x)
    (x,) = builder.add("softmax", x, dimension=-1)
    builder.output(*builder.add("cumsum", x, dim=1))
    binary = builder.build()

    def names(arithmetic):
        found = ttrt.coverage(binary, mesh=ttrt.open_mesh(arithmetic=arithmetic))
        groups = found.exact, found.approximate, found.unmodelled
        return [[op.name for op in ops] for ops in groups], found.idle_overrides

    assert names("chip") == ([["exp"], ["matmul", "softmax"], ["cumsum"]], [])
    assert names("exact fidelity=LoFi@exp fidelity=LoFi@0") == (
        [["matmul", "exp"], ["softmax"], ["cumsum"]],
        ["fidelity=LoFi@exp"],
    )
    assert "1 exact, 2 approximate, 1 not modelled (1 cumsum)" in str(ttrt.coverage(binary))


def test_the_exact_product_does_not_depend_on_the_threads():
    builder = ttrt.Builder()
    a, b = normal(200, 256), normal(256, 200)
    builder.output(*builder.add("matmul", *(builder.input(x.shape, "bfloat16") for x in (a, b))))
    usual, digests = torch.get_num_threads(), set()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            digests.add(digest(compute(builder.build(), [a, b], "exact")))
    finally:
        torch.set_num_threads(usual)
    assert len(digests) == 1


@pytest.mark.parametrize("op", ["add", "multiply", "divide"])
@pytest.mark.parametrize("other", [(3, 1, 64), (5, 1), (3, 5, 1), (5, 64), (64,), ()])
def test_broadcasting_equals_repeating(op, other):
    def run(*operands):
        builder = ttrt.Builder()
        builder.output(*builder.add(op, *(builder.input(x.shape, "bfloat16") for x in operands)))
        return digest(compute(builder.build(), list(operands), "chip"))

    x, y = normal(3, 5, 64), np.asarray(normal(*other))
    whole = np.broadcast_to(y, x.shape).copy()
    assert (run(x, y), run(y, x)) == (run(x, whole), run(whole, x))


def test_torchs_bfloat16_erf_is_right_near_zero():
    builder = ttrt.Builder()
    builder.output(*builder.add("erf", builder.input((1024,), "bfloat16")))
    x = torch.logspace(-30, -4, 1024).bfloat16()
    slope = compute(builder.build(), [x], "torch") / x.float().numpy()
    np.testing.assert_allclose(slope, 2 / np.pi**0.5, rtol=2**-8)


def test_a_float32_function_may_give_truth_values():
    builder = ttrt.Builder()
    builder.output(*builder.add("isfinite", builder.input((3,), "float32")))
    assert compute(builder.build(), [np.float32([1, np.inf, np.nan])], "chip").tolist() == [1, 0, 0]
