"""A compiled model follows its module, or refuses. Expected values are an eager twin's."""

import copy
import functools
import random
import types
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ttrt

X = torch.linspace(-2, 2, 32).reshape(4, 8)
GAIN = 1.0


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.norm, self.act = nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU()
        self.weight = nn.Parameter(torch.rand(8))
        self.config, self.table = types.SimpleNamespace(scales=[2.0]), np.ones(8, np.float32)
        self.total = torch.zeros(8)
        self.register_buffer("calls", torch.zeros(1))

    def forward(self, x):
        y = self.act(self.norm(self.project(x))) * (1 + self.weight) * self.config.scales[0]
        self.total = self.total + x[0]
        self.calls += 1
        return y * torch.from_numpy(self.table) + self.total + self.calls


def _toggle_hook(block):
    hooks = block.project._forward_hooks
    hooks.clear() if hooks else block.project.register_forward_hook(lambda _, __, y: -y)


def _flip(values, first, second):
    values[0] = second if values[0] == first else first


CHANGES = [
    lambda block: block.weight.data.mul_(-0.9),
    lambda block: block.weight.detach().numpy().__setitem__(3, torch.rand(()).item()),
    lambda block: block.project.weight.data[2, 5].add_(0.5),
    lambda block: setattr(block.weight, "data", torch.rand(8)),
    lambda block: setattr(block, "weight", nn.Parameter(torch.rand(8))),
    lambda block: setattr(block, "project", nn.Linear(8, 8)),
    lambda block: setattr(block, "act", nn.Tanh() if type(block.act) is nn.ReLU else nn.ReLU()),
    lambda block: block.load_state_dict(Block().state_dict()),
    lambda block: block.train(not block.training),
    lambda block: block(torch.randn(4, 8)),  # In training, this moves the running statistics.
    lambda block: _flip(block.config.scales, 2.0, 3.0),
    lambda block: _flip(block.table, 1.0, 2.0),
    _toggle_hook,
]


@torch.no_grad()
def test_calls_between_changes_equal_eager():
    torch.manual_seed(0)
    ours, choice = Block().eval(), random.Random(0)
    twin, model = copy.deepcopy(ours), ttrt.compile(ours, X)
    for seed, change in enumerate(choice.sample(CHANGES * 3, 3 * len(CHANGES))):
        for block in ours, twin:
            torch.manual_seed(seed)
            change(block)
        for _ in range(choice.choice([0, 1, 1, 2])):
            x = torch.randn(4, 8)
            assert_close(model(x), twin(x), rtol=1e-4, atol=1e-4)
    assert model.compare(X).passed
    assert_close((ours.state_dict(), ours.total), (twin.state_dict(), twin.total))


@torch.no_grad()
def test_a_weight_that_the_mesh_copies_only_after_some_runs_is_followed():
    convolution, image = nn.Conv2d(32, 32, 3), torch.randn(1, 32, 16, 16)
    model = ttrt.compile(convolution, image)
    for call in range(8):
        if call in (1, 5, 7):
            convolution.weight.data.neg_()
        assert_close(model(image), convolution(image), atol=1e-4, rtol=1e-4)


def test_other_tensors_and_modules_of_the_same_kind_need_no_tracing():
    block = Block().eval()
    model = ttrt.compile(block, X)
    traced = model._traced
    block.project = nn.Linear(8, 8).eval()
    model(X)
    model(X)
    assert model._traced is traced


def test_closures_globals_and_classes_are_followed(monkeypatch):
    class Shift(nn.Module):
        amount = 1.0

        def forward(self, x):
            return x + self.amount

    shift, factor = Shift(), torch.tensor(2.0)

    def function(x):
        return shift(x) * factor * GAIN

    model = ttrt.compile(function, X)
    factor = torch.tensor(5.0)
    assert_close(model(X), (X + 1) * 5)
    monkeypatch.setitem(globals(), "GAIN", -1.0)
    assert_close(model(X), (X + 1) * -5)
    Shift.amount = 4.0
    assert_close(model(X), (X + 4) * -5)


def test_what_a_model_sets_is_set_by_each_call_and_by_nothing_else():
    @dataclass(slots=True)
    class Doubled:
        value: torch.Tensor

    seen, linear = {}, nn.Linear(8, 8)
    linear.register_forward_hook(lambda _, __, y: seen.update(y=y))

    def function(x, log):
        log.append(linear(x))
        return Doubled(x * 2)

    model, log = ttrt.compile(function, X, []), []
    assert model.compare(X, log).passed
    assert (seen, log) == ({}, [])
    assert_close(model(X, log).value, X * 2)
    assert_close([seen["y"], *log], [X @ linear.weight.T + linear.bias] * 2)


def test_a_change_that_cannot_be_followed_is_named():
    module = nn.Sequential(nn.Linear(8, 8), nn.Dropout()).eval()
    model = ttrt.compile(module, X)
    module.train()
    with pytest.raises(ttrt.Error, match=r"again as training has changed: .* it is random"):
        model(X)
    module.eval()
    assert_close(model(X), module(X))


def test_a_write_to_memory_that_two_inputs_share_is_refused():
    def function(a, b):
        a.add_(1)
        return a + b

    rows = torch.ones(3, 8)
    model = ttrt.compile(function, rows[:2], rows[:2])
    for b in rows[:2], rows[1:]:
        with pytest.raises(ttrt.Error, match="a and b share memory"):
            model(rows[:2], b)
    apart = torch.ones(4, 8)
    assert model(apart[:2], apart[2:]).unique().tolist() == [3]
    assert apart[:, 0].tolist() == [2, 2, 1, 1]


def test_numpy_arguments_are_fixed_values():
    def function(x, scale):
        return x * torch.from_numpy(scale)

    scale = np.full(8, 2, np.float32)
    model = ttrt.compile(function, X, scale)
    assert_close(model(X, scale.copy()), X * 2)
    with pytest.raises(ttrt.Error, match="scale is a numpy array"):
        model(X, scale + 1)
    with pytest.raises(ttrt.Error, match=r"x is a numpy array.* and was a tensor"):
        model(X.numpy(), scale)
    scale += 1
    assert_close(model(X, scale), X * 3)


def test_a_gradient_is_never_dropped_on_the_way():
    x = X.clone().requires_grad_()
    with pytest.raises(ttrt.Error, match="gives no gradients"):
        (x + ttrt.compile(torch.tanh, X)(x)).sum().backward()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.unsqueeze_(0) * 2, "changes the shape or storage of x"),
        (lambda x: setattr(x, "data", x[0]), "setting .data to another shape"),
        (lambda x: x if X.grad is None else x - X.grad, "reading .grad is not supported"),
        (lambda x: (x * 2, nn.Linear(2, 2)), "makes a module or function that keeps its tensors"),
    ],
)
def test_effects_that_a_binary_cannot_have_are_refused(function, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.compile(function, X)


def test_tracing_leaves_no_tensor_of_its_own_in_a_functools_cache():
    @functools.cache
    def table(width):
        return torch.arange(width) * 0.5

    def function(x):
        return x + table(8)

    assert_close(ttrt.compile(function, X)(X), function(X))
