"""A run with no hooks takes a faster way. That must never show."""

import logging
import re
import weakref

import numpy as np
import pytest
import torch

import ttrt
from support import PROGRAMS, normal
from ttrt.executor import plan

ONE_DEVICE = [
    path
    for folder in ("core", "ops", "models", "newer", "extra")
    for path in sorted((PROGRAMS / folder).glob("*.ttnn"))
    if not re.search(r"\dx\d", path.stem)
]


@pytest.fixture(autouse=True)
def fusing_at_the_second_run(monkeypatch):
    monkeypatch.setattr(plan, "RUNS_BEFORE_FUSING", 1)


def warmed(builder, *inputs):
    """A function that submits, on a mesh that has already run the program."""
    binary, mesh = builder.build(), ttrt.open_mesh()

    def run(*given):
        return mesh.submit(binary, given)[0].to_torch()

    for _ in range(2):
        run(*inputs)
    return run


@pytest.mark.parametrize("path", ONE_DEVICE, ids=lambda path: path.stem)
def test_a_warm_run_gives_the_bits_of_a_watched_run(path):
    binary = ttrt.load(path)
    inputs = ttrt.read_inputs(path.with_suffix(".inputs.safetensors"), binary)
    others = [
        value.flip(-1) if value.is_floating_point() and value.dim() else value for value in inputs
    ]
    with ttrt.open_mesh() as mesh:
        plain = mesh.submit(binary, inputs)
        mesh.submit(binary, others)
        replayed = mesh.submit(binary, inputs)
        watched = mesh.submit(binary, inputs, hooks=[ttrt.Hook()])
    for outputs in plain, replayed:
        assert [out.to_bytes() for out in outputs] == [out.to_bytes() for out in watched]


def test_one_tensor_given_for_two_inputs_is_not_taken_for_one_input():
    b = ttrt.Builder()
    b.output(b.op("subtract", b.input((3,)), b.input((3,))))
    same = torch.ones(3)
    assert warmed(b, same, same)(torch.full((3,), 5.0), same).tolist() == [4, 4, 4]


def test_inputs_may_have_other_strides_than_in_earlier_runs():
    b = ttrt.Builder()
    product = b.op("matmul", b.input((64, 256)), b.input((256, 512)))
    b.output(b.op("reshape", product, shape=(-1,)))
    x, wide = normal(64, 256), normal(256, 1024)
    run = warmed(b, x, wide[:, :512].copy())
    strided = np.asfortranarray(x), wide[:, ::2]
    result = run(*strided)
    watched = ttrt.open_mesh().submit(b.build(), strided, hooks=[ttrt.Hook()])
    assert torch.equal(result, watched[0].to_torch())
    np.testing.assert_allclose(result, (x.astype(float) @ wide[:, ::2]).ravel(), atol=1e-4)


def test_indices_are_still_checked():
    b = ttrt.Builder()
    b.output(b.op("embedding", b.input((2,), "int32"), b.input((4, 8))))
    run = warmed(b, np.int32([0, 1]), normal(4, 8))
    with pytest.raises(ttrt.Error, match=r"embedding.*device 0: index -1 at position \[1\]"):
        run(np.int32([0, -1]), normal(4, 8))


def test_a_message_is_printed_on_every_run(caplog):
    b = ttrt.Builder()
    x = b.input((2,))
    b.add("print", x, message="here")
    b.output(x)
    with caplog.at_level(logging.WARNING):
        warmed(b, normal(2))(normal(2))
    assert caplog.messages == ["here"] * 3


def test_a_value_is_dropped_after_its_last_use(monkeypatch):
    made, live = [], []

    def double(input):
        live.append(sum(earlier() is not None for earlier in made))
        made.append(weakref.ref(result := input * 2))
        return result

    kernels = ttrt.ops.registry.KERNELS
    monkeypatch.setitem(kernels, "neg", ttrt.ops.registry.Implementation(double, ("input",)))
    b = ttrt.Builder()
    x = b.input((2,))
    for _ in range(4):
        x = b.op("neg", x)
    b.output(x)
    assert ttrt.open_mesh().submit(b.build(), [torch.ones(2)])[0].to_torch().tolist() == [16, 16]
    assert live == [0, 1, 1, 1]


@pytest.mark.parametrize("seed", range(40))
def test_dropping_dead_values_spoils_no_view_input_constant_or_output(seed):
    rng = np.random.default_rng(seed)
    b = ttrt.Builder()
    constant = b.function("constant")
    constant.output(constant.op("neg", constant.op("ones", shape=(4, 4))))
    x = rng.integers(-3, 4, (4, 4)).astype(np.float32)
    values = [(b.input((4, 4)), x.copy()), (*b.load_cached(constant), -np.ones((4, 4)))]
    for _ in range(12):
        (p, left), (q, right) = (values[-min(rng.geometric(0.5), len(values))] for _ in range(2))
        options = [
            ("add", (p, q), {}, left + right),
            ("subtract", (p, q), {}, left - right),
            ("neg", (p,), {}, -left),
            ("reshape", (p,), {"shape": (4, 4)}, left),
            ("transpose", (p,), {"dim0": 0, "dim1": 1}, left.T),
            ("to_layout", (p,), {}, left),
        ]
        name, operands, fields, wanted = options[rng.integers(len(options))]
        values.append((b.op(name, *operands, **fields), wanted))
    outputs = [values[-1], values[rng.integers(len(values))]]
    b.output(*(ref for ref, _ in outputs))
    binary, mesh = b.build(), ttrt.open_mesh()
    for _ in range(4):
        for result, (_, wanted) in zip(mesh.submit(binary, [x]), outputs, strict=True):
            np.testing.assert_array_equal(result.to_torch(), wanted)
    np.testing.assert_array_equal(x, values[0][1])


def test_the_mesh_names_the_inputs_of_which_it_keeps_a_copy():
    b = ttrt.Builder()
    for name, fields in ("neg", {}), ("transpose", {"dim0": 0, "dim1": 1}):
        function = b.function(name)
        function.output(function.op(name, function.input((2, 2)), **fields))
        b.output(*b.load_cached(function, b.input((2, 2))))
    binary, mesh = b.build(), ttrt.open_mesh()
    negated, viewed = (ttrt.Tensor.from_torch(torch.ones(2, 2)).to_device(mesh) for _ in "ab")
    mesh.submit(binary, [negated, viewed])
    assert mesh.engine.copied_storage(binary) == {negated.contents.value().data_ptr()}
