"""The translation of PyTorch's operators, held against eager PyTorch."""

import random

import pytest
import torch
from torch.nn import functional as F

import ttrt
from benchmarks.translated import in_xla
from support import normal
from ttrt.frameworks.aten import table, torch_private
from ttrt.frameworks.settings import Settings
from ttrt.frameworks.torch_model import TorchModel
from ttrt.stablehlo import xla
from ttrt.stablehlo.program import Source

X, Y = (torch.from_numpy(normal(2, 4, 6, 6, seed=seed)) for seed in (0, 1))
IDS = torch.tensor([3, 0, 2], dtype=torch.int32)


def pointwise(x, y, ids):
    return [
        *(torch.add(x, y, alpha=2), 1 - x, x / y, x**3, 2**x, x.fmod(y), x % y, x.round()),
        *(x.div(y, rounding_mode="floor"), (ids - 2).div(2, rounding_mode="trunc"), ids / 2),
        *(ids << 2, (ids - 2) % 3, x.clamp(min=y), torch.where(x > y, x, 0.5), ids >= 2),
        *(F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.leaky_relu(x), F.hardtanh(x)),
    ]


def movement(x, y, ids):
    rows = ids.long()
    return [
        *(x.permute(3, 0, 2, 1), x[:, 1:, ::2, -1], torch.cat([x, y], -2), x.flip(1, 3)),
        *(x.repeat(1, 2, 1, 1), x.split(4, 2)[1], F.pad(x, (1, -1, 2, 0), value=3), x.tril()),
        *(x.roll(2, 3), x.unfold(2, 3, 2), x[:, rows], x.index_select(3, rows)),
        x.gather(3, y.argmax(3, keepdim=True)),
        x.scatter_add(1, y.argmax(1, keepdim=True), y),
        x.index_copy(2, rows, y[:, :, :3]),
        torch.ones(2, 4, 6, 6).index_copy(2, rows, y[:, :, :3]),
        F.embedding(rows, x[0, 0]),
    ]


def reductions(x, y, ids):
    return [
        *(x.sum((1, 3)), x.mean(), x.amax(2, keepdim=True), x.var(1), x.prod(0), (x > 1).any(1)),
        *(x.cumsum(2), *x.min(3), *x.cummax(1), *x.sort(2, descending=True), *x.topk(2, 1)),
        *(x.softmax(1), x.log_softmax(-1), ids.sum()),
    ]


def networks(x, y, ids):
    scale, shift = y[0, :, 0, 0], y[1, :, 0, 0]
    return [
        *(x @ y, F.linear(x, y[0, 0], y[1, 0, 0]), F.layer_norm(x, [6, 6], y[0, 0], y[1, 0])),
        *(F.group_norm(x, 2, scale, shift), F.batch_norm(x, shift, scale.abs(), scale, shift)),
        F.conv2d(x, y[:, :2, :3, :2], shift[:2], (2, 1), 1, (1, 2), groups=2),
        F.conv_transpose2d(x, y.transpose(0, 1)[..., :3, :3], None, 2, 1, 1, groups=2),
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        F.adaptive_avg_pool2d(x, (4, 1)),
        F.scaled_dot_product_attention(x, y[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(x, y, y, y > 0.8, scale=0.3),
    ]


def edges(x, y, ids):
    """Each is a form that the compiler gets wrong, or fails on, if it is lowered plainly."""
    large, image = ids.long() * 2**27 + 12345, x[None]
    return [
        *(x.fmod(0.5), (ids - 2).fmod(2), large // 7, large.cumsum(0), -large >> 3),
        F.pad(image, (0, 1), value=2),
        *(F.pad(large, (1, -1), value=2**25 + 1), F.gelu(3 * x, approximate="tanh")),
        *((x - 5).cummax(1)[0], x[:, :1].argmax(1), F.avg_pool2d(x, 2), F.instance_norm(x)),
        F.avg_pool2d(x.bfloat16(), 2),
        F.max_pool2d(x.bfloat16() - 5, 3, 2, 1, ceil_mode=True),
        F.conv3d(image.bfloat16().sign(), y[None, :, :2, :2, :2].bfloat16().sign(), dilation=2),
        x.index_copy(2, ids.long(), y[:, :, :3]),
        y.index_copy(2, ids.long()[:1] + 1, x[:, :, :1]),
        x.as_strided((3, 3), (1, 7), 2),
    ]


def linear_algebra(x, y, ids):
    a, b = x[0, :2] + 4 * torch.eye(6), y[0, :2, :, :3]
    return [
        *(torch.linalg.solve(a, b), a.det(), torch.linalg.cholesky(a @ a.mT), b.pinverse()),
        *(*torch.linalg.qr(b), torch.linalg.svdvals(b), (a / 4).matrix_exp()),
    ]


def gradients(x, y, ids):
    def layers(x, weight):
        x = F.silu(F.conv2d(x, weight, None, (1, 2), 1, groups=2))
        x = F.interpolate(F.max_pool2d(x, 3, 1, 1), scale_factor=2, mode="bilinear")
        x = F.layer_norm(F.avg_pool2d(x, 3, 2, 1), [3])
        return F.scaled_dot_product_attention(x, x.cos(), x.sin(), is_causal=True).square().sum()

    return list(torch.func.grad(layers, (0, 1))(x, y.reshape(4, 2, 6, 6)[..., :3, :3] / 4))


def assert_agrees(function, compile, *args):
    found = compile(function, *args)(*args)
    for at, (ours, theirs) in enumerate(zip(found, function(*args), strict=True)):
        message = f"result {at}: {{}}".format
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=2e-5, msg=message)


@pytest.mark.parametrize(
    "function", [pointwise, movement, reductions, networks, linear_algebra, gradients]
)
def test_the_stablehlo_computes_what_pytorch_does(function):
    assert_agrees(function, in_xla, X, Y, IDS)


def test_the_binary_computes_what_pytorch_does_where_the_compiler_has_errors():
    assert_agrees(edges, ttrt.compile, X, Y, IDS)


def test_attention_is_the_card_s_own_op_where_the_compiler_keeps_it():
    heads, mask = X.bfloat16(), Y[:, :1] > 0.5  # Some rows see nothing.
    args, attend = (heads, heads.cos(), heads.sin(), mask), F.scaled_dot_product_attention
    for level in (0, 1):
        settings = Settings(options={"optimization_level": level})
        text = TorchModel(attend, args, {}, ["q", "k", "v", "mask"], settings).text
        assert ("tenstorrent.scaled_dot_product_attention" in text) == bool(level)
        (found,) = xla.run(Source(text).whole, args)
        torch.testing.assert_close(found, attend(*args), rtol=0, atol=0.02)


def test_one_token_written_to_a_cache_is_the_card_s_own_op():
    def step(cache, token, length):
        return [cache.index_copy(2, torch.arange(1) + length, token)]

    args = X, Y[:, :, :1], torch.tensor(3)
    assert any("update_cache" in op.name for op in ttrt.compile(step, *args).binary.programs[0].ops)
    assert_agrees(step, ttrt.compile, *args)


def test_a_seeded_few_of_pytorch_s_own_samples_are_right_or_refused():
    from benchmarks import operators

    found = [
        (info.full_name, trial)
        for name, dtype in operators.DTYPES.items()
        for info in random.Random(name).sample(operators.op_db, 10)
        for trial in operators.trials(info, dtype, in_xla)
    ]
    assert not [each for each in found if each[1].verdict > operators.Verdict.REFUSED]
    assert sum(trial.verdict is operators.Verdict.RIGHT for _, trial in found) > 0.8 * len(found)


@torch.library.custom_op("ttrt_tests::relu", mutates_args=())
def custom_relu(x: torch.Tensor) -> torch.Tensor:
    return x.clamp(min=1) * 2


@torch.library.custom_op("ttrt_tests::sin", mutates_args=())
def opaque_sin(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() + 1)


@torch.library.custom_op("tt::scaled_dot_product_attention", mutates_args=())
def causal_by_default(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, is_causal: bool = True
) -> torch.Tensor:
    return F.scaled_dot_product_attention(query, key, value, is_causal=is_causal)


for _op in (custom_relu, opaque_sin, causal_by_default):
    _op.register_fake(lambda x, *_: torch.empty_like(x))


def test_a_custom_operator_is_not_taken_for_aten_s_of_the_same_name():
    heads = torch.from_numpy(normal(1, 2, 32, 32))
    assert_agrees(lambda x: [custom_relu(x), causal_by_default(x, x, x)], ttrt.compile, heads)
    with pytest.raises(ttrt.UnsupportedError, match=r"test_lowerings.py:\d+: ttrt_tests.sin"):
        in_xla(lambda x: opaque_sin(x), X)


def test_a_value_that_is_read_only_to_be_asserted_does_not_stop_the_rest():
    def function(x):
        torch._check((x > -9).all().item())
        return [x.unbind()[0].tril()]

    assert_agrees(function, in_xla, X)


def test_a_strided_view_refuses_an_argument_that_lies_otherwise_in_memory():
    model = in_xla(lambda x: x.as_strided((2, 2), (1, 2)), X)
    with pytest.raises(ttrt.Error, match="strides"):
        model(X.mT)


def test_each_name_in_the_tables_is_an_overload_that_torch_has():
    for name in (*table.LOWERINGS, *table.REWRITES):
        if name.startswith(("aten::", "prims::")):
            space, packet, *overload = name.replace("::", ".").split(".")
            op = getattr(getattr(getattr(torch.ops, space), packet), *overload or ["default"])
            assert table.name_of(op) == name


def test_torch_s_private_names_still_give_a_graph_with_no_side_effects():
    rule = torch_private.decomposition(torch.ops.aten.hardswish.default)
    graph = torch_private.trace(lambda x: rule(x).add_(1), [X])
    assert not any(torch_private.writes(node.target) for node in graph.graph.nodes)
    torch.testing.assert_close(graph(X), F.hardswish(X) + 1)
