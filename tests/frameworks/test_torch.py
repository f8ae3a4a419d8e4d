"""PyTorch modules through `ttrt.compile`. Expected values are eager PyTorch's."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import ttrt
from ttrt.frameworks.aten.table import LOWERINGS


class Gelu(nn.Module):
    """Lowered plainly, the compiler takes this for the exact GELU, which differs by 5e-4."""

    def forward(self, x):
        return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3)))  # miscompiled


class Net(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.blocks = nn.Sequential(nn.Linear(8, 8), activation)

    def forward(self, x, counts):
        return {"y": self.blocks(x), "large": counts * 2 > 3}


X, COUNTS = torch.linspace(-4, 4, 32).reshape(4, 8), torch.tensor([1, 2])


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_a_gelu_that_is_written_out_keeps_its_tanh():
    torch.testing.assert_close(ttrt.compile(Gelu(), X)(X), Gelu()(X))


def test_a_miscompile_is_blamed_on_its_line_and_module(line_of, monkeypatch):
    monkeypatch.setitem(LOWERINGS, "aten::add.Tensor", lambda out, x, y: x + y)
    found = ttrt.compile(Net(Gelu()), X, COUNTS).compare(X, COUNTS)
    assert not found
    assert found.cause.source == line_of("miscompiled")
    assert "blocks.1" in found.reason
    assert "first goes wrong in TTNN" in found.stage


def test_a_healthy_module_agrees_and_keeps_its_names():
    net = Net(nn.ReLU())
    model = ttrt.compile(net, X, COUNTS)
    names = "blocks.0.weight", "blocks.0.bias", "x", "counts"
    assert model.binary.programs[0].input_names == names
    torch.testing.assert_close(model(X, COUNTS), net(X, COUNTS))
    assert model.compare(X, COUNTS)


def test_a_wrong_translation_is_not_blamed_on_the_compiler(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "aten::relu", lambda out, x: x)
    found = ttrt.compile(Net(nn.ReLU()), X, COUNTS).compare(X, COUNTS)
    assert (found.passed, found.cause) == (False, None)
    assert found.reason.startswith("PyTorch disagrees with its own StableHLO")


def test_the_eager_reference_takes_the_path_that_was_traced():
    """Left to itself, the encoder takes a fast path that zeroes the padded rows."""
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)
    x, padding = torch.randn(2, 4, 8), torch.arange(4) >= torch.tensor([[4], [2]])
    model = ttrt.compile(encoder.eval(), x, src_key_padding_mask=padding)
    assert model.compare(x, src_key_padding_mask=padding)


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


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.half() * 2, "a card has no float16"),
        (lambda x: x.double().sum(), r"test_torch.py:\d+: a result .* float64.*\.float\(\)"),
        (lambda x: functional.dropout(x, training=True), "it is random"),
        (lambda x: x.nonzero(), r"test_torch.py:\d+: aten.nonzero"),
        (lambda x: x if x.sum() > 0 else -x, r"test_torch.py:\d+: PyTorch cannot trace .* value"),
    ],
)
def test_what_cannot_be_translated_is_refused(function, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.compile(function, X)


def test_float64_arguments_and_parameters_are_refused():
    with pytest.raises(ttrt.Error, match=r"test_torch.py:\d+: x is float64.*\.float\(\)"):
        ttrt.compile(lambda x: x > 0.1, X.double())
    linear = nn.Linear(8, 8).double()
    with pytest.raises(ttrt.Error, match=r"linear\.weight is float64"):
        ttrt.compile(lambda x: linear(x.double()).float(), X)


def test_float64_may_be_converted_at_once_or_be_a_constant():
    table = torch.linspace(0, 1, 8, dtype=torch.float64)

    def function(x):
        return x.float() * (table * torch.arange(8, dtype=torch.float64)).sin().float()

    torch.testing.assert_close(ttrt.compile(function, X.double())(X.double()), function(X.double()))
