"""PyTorch modules through `ttrt.compile`. Expected values are eager PyTorch's."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import ttrt


class Wrap(nn.Module):
    def forward(self, x):
        return torch.fmod(x, 1.5)  # miscompiled


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8, bias=False), Wrap())

    def forward(self, x, counts):
        return {"y": self.blocks(x), "large": counts * 65536 > 0}


X, COUNTS = torch.linspace(-4, 4, 32).reshape(4, 8), torch.tensor([1, 2])


@pytest.fixture(scope="module")
def compiled():
    torch.manual_seed(0)
    net = Net()
    return net, ttrt.compile(net, X, COUNTS), copy.deepcopy(net.state_dict())


@pytest.fixture
def healthy(compiled):
    """With weights that keep the dividend positive, where the two remainders agree."""
    net, model, state = compiled
    with torch.no_grad():
        net.blocks[2].weight.abs_()
    yield net, model
    net.load_state_dict(state)


def test_a_miscompile_is_blamed_on_its_line_and_module(compiled, line_of):
    _, model, _ = compiled
    found = model.compare(X, COUNTS)
    assert not found.passed
    assert found.first_failure.source == found.cause.source == line_of("miscompiled")
    assert found.reason.endswith("departs from stablehlo.remainder, for aten.fmod in blocks.3")
    assert str(found).startswith(f"{line_of('miscompiled')}: ttnn.remainder (op ")


def test_a_weight_that_changes_is_seen(healthy):
    net, model = healthy
    assert "blocks.0.weight" in model.binary.programs[0].input_names
    for _ in range(2):
        torch.testing.assert_close(model(X, COUNTS), net(X, COUNTS))
        with torch.no_grad():
            net.blocks[0].weight.mul_(0.5)
    found = model.compare(X, COUNTS)
    assert (found.passed, found.first_failure) == (True, None)


def test_a_wrong_translation_is_not_blamed_on_the_compiler(healthy):
    _, model = healthy
    found = model.compare(X, torch.tensor([1, 65536]))  # The product needs 64 bits.
    assert (found.passed, found.first_failure) == (False, None)
    assert found.reason.startswith("PyTorch disagrees with its own StableHLO")


class Cache:
    """As in transformers: a plain object, which allocates its tensors at the first use."""

    def __init__(self):
        self.keys = self.values = None
        self.length = torch.tensor(0)

    def update(self, keys, values):
        if self.keys is None:
            self.keys, self.values = (torch.zeros(1, 2, 32, 32) for _ in range(2))
        positions = torch.arange(keys.shape[2]) + self.length
        self.keys.index_copy_(2, positions, keys)
        self.values.index_copy_(2, positions, values)
        self.length.add_(keys.shape[2])
        return torch.arange(32) <= positions[:, None]


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.project = nn.Embedding(20, 64), nn.Linear(64, 192)

    def forward(self, ids, cache):
        query, *new = self.project(self.table(ids)).view(1, -1, 3, 2, 32).permute(2, 0, 3, 1, 4)
        mask = cache.update(*new)
        return functional.scaled_dot_product_attention(query, cache.keys, cache.values, mask)


@torch.no_grad()
def test_a_decode_loop_keeps_its_cache():
    torch.manual_seed(0)
    decoder, ours, theirs = Decoder(), Cache(), Cache()
    for steps in [[[3, 1, 4]]], [[[1]], [[5]], [[9]]]:
        model = ttrt.compile(decoder, torch.tensor(steps[0]), ours)
        for ids in map(torch.tensor, steps):
            assert model.compare(ids, ours).passed
            torch.testing.assert_close(model(ids, ours), decoder(ids, theirs))
    torch.testing.assert_close(vars(ours), vars(theirs))


def test_the_torch_compile_backend(monkeypatch):
    submits = []
    submit = ttrt.Mesh.submit
    monkeypatch.setattr(ttrt.Mesh, "submit", lambda *args: submits.append(args) or submit(*args))
    module = nn.Sequential(nn.Linear(8, 5), nn.Tanh())
    with torch.no_grad():
        torch.testing.assert_close(torch.compile(module, backend="ttrt")(X), module(X))
    assert len(submits) == 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.half() * 2, "a card has no float16"),
        (lambda x: functional.dropout(x, training=True), "it is random"),
        (lambda x: x.nonzero(), r"test_torch.py:\d+: aten.nonzero"),
        (lambda x: x if x.sum() > 0 else -x, r"test_torch.py:\d+: torch.export cannot capture"),
    ],
)
def test_what_cannot_be_translated_is_refused(function, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.compile(function, X)
