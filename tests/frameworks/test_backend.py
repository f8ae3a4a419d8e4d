"""`torch.compile(backend="ttrt")`. Expected values are eager PyTorch's."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ttrt
from ttrt.frameworks.dynamo import compiled_graphs

X = torch.linspace(-2, 2, 128).reshape(4, 32)


@pytest.fixture(autouse=True)
def _afresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def test_gradients_pass_through_a_compiled_layer():
    eager = nn.Sequential(
        nn.Linear(32, 8), nn.Sequential(nn.Linear(8, 8), nn.Tanh()), nn.Linear(8, 2)
    )
    ours = copy.deepcopy(eager)
    ours[1] = torch.compile(ours[1], backend="ttrt", mode="max-autotune")
    with compiled_graphs() as graphs:
        for module in ours, eager:
            optimizer = torch.optim.SGD(module.parameters(), 0.1)
            for _ in range(3):
                optimizer.zero_grad()
                module(X).square().sum().backward()
                optimizer.step()
    assert_close(list(ours.parameters()), list(eager.parameters()))
    assert [graph.role for graph in graphs] == ["forward", "backward"]
    assert all(graph.compare().passed and graph.check().fits for graph in graphs)
    assert "0.weight" in graphs[0].model.binary.programs[0].input_names


def test_dropout_draws_the_masks_that_eager_does():
    module = nn.Sequential(nn.Linear(32, 8), nn.Dropout(0.25))
    results = []
    for each in torch.compile(module, backend="ttrt", dynamic=True), module:
        torch.manual_seed(1)
        outputs = [each(X), each(X)]
        results.append((outputs, torch.autograd.grad(sum(outputs).sum(), module[0].weight)))
    assert_close(*results)


def test_floats_and_sizes_may_change_between_calls():
    def function(x, scale):
        return torch.relu(x * scale)

    compiled = torch.compile(function, backend="ttrt")
    for x, scale in (X, 2.0), (X, -3.0), (X, 0.5), (X[:3], 0.5), (X[:2], 4.0):
        assert_close(compiled(x, scale), function(x, scale))


def test_a_view_that_one_graph_gives_can_be_written_by_the_next():
    def function(x):
        row, doubled = x[0], x * 2
        torch._dynamo.graph_break()
        row.add_(1)
        return doubled

    ours, theirs = X.clone(), X.clone()
    assert_close((torch.compile(function, backend="ttrt")(ours), ours), (function(theirs), theirs))


@torch.no_grad()
def test_the_keywords_of_compile_are_options():
    module = nn.Sequential(nn.Linear(32, 64, bias=False), nn.ReLU()).bfloat16()
    options = {
        "mesh_shape": (1, 2),
        "shardings": {module[0].weight: ("model", None)},
        "weight_dtypes": {"0.*": "bfp_bf8"},
        "optimization_level": 0,
    }
    with compiled_graphs() as graphs:
        found = torch.compile(module, backend="ttrt", options=options)(X.bfloat16())
    assert_close(found, module(X.bfloat16()), atol=0.05, rtol=0.02)
    (binary,) = (graph.model.binary for graph in graphs)
    refs = [ref for program in binary.programs for op in program.ops for ref in op.results]
    assert binary.mesh_shape == (1, 2)
    assert (32, 32) in {ref.shape for ref in refs if ref.dtype == "bfloat8_b"}
    assert isinstance(graphs[0].model, ttrt.Model)


def test_a_float_argument_may_change_in_training():
    layer = nn.Linear(32, 8)

    def loss(x, scale):
        return ((layer(x) * scale).sin() * scale).sum()

    compiled = torch.compile(loss, backend="ttrt")
    for scale in 0.5, 0.25:
        assert_close(*(torch.autograd.grad(f(X, scale), layer.weight) for f in (compiled, loss)))
