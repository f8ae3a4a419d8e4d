"""`search_precision`, on a small model that has one fragile weight."""

import json
import math
import xml.etree.ElementTree as ET

import pytest
import torch
from torch import nn

import ttrt
from ttrt.frameworks.precision.frontier import Level, smallest_choice
from ttrt.frameworks.precision.plan import PrecisionPlan
from ttrt.stablehlo import compiler

WIDTH = 64
TILES = (WIDTH // 32) ** 2
BYTES = {"bf16": 2048 * TILES, "bfp_bf8": 1088 * TILES, "bfp_bf4": 576 * TILES}


class Branches(nn.Module):
    """Each layer adds to the stream as much as its gain says."""

    GAINS = 0.02, 4.0, 0.02, 0.02

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(WIDTH, WIDTH, bias=False) for _ in self.GAINS)

    def forward(self, x):
        for layer, gain in zip(self.layers, self.GAINS, strict=True):
            x = x + gain * torch.tanh(layer(x))  # the step
        return x


def batch(seed):
    return torch.randn(32, WIDTH, generator=torch.Generator().manual_seed(seed)).bfloat16()


def error(found, expected):
    return float(torch.dist(found.double(), expected.double()) / expected.double().norm())


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    return Branches().bfloat16().requires_grad_(False)


@pytest.fixture(scope="module")
def model(module):
    return ttrt.compile(module, batch(0))


@pytest.fixture(scope="module")
def plan(model):
    return model.search_precision(batch(0), max_error=0.03)


@pytest.fixture
def compiles(monkeypatch):
    calls, compile = [], compiler.compile_stablehlo
    monkeypatch.setattr(compiler, "compile_stablehlo", lambda *x: calls.append(x) or compile(*x))
    return calls


def test_only_the_fragile_weight_stays_wider(plan):
    dtypes = [plan.weight_dtypes[f"layers.{at}.weight"] for at in range(4)]
    assert plan and dtypes == ["bfp_bf4", "bfp_bf8", "bfp_bf4", "bfp_bf4"]
    assert (plan.bytes, plan.original_bytes) == (sum(map(BYTES.get, dtypes)), 4 * BYTES["bf16"])


def test_the_saved_plan_compiles_to_the_error_that_was_tried_and_reported(plan, module, tmp_path):
    plan.save(path := tmp_path / "plan.json")
    assert json.loads(path.read_text()) == plan.weight_dtypes
    narrow = ttrt.compile(module, batch(0), weight_dtypes=path, arithmetic="chip")
    assert error(narrow(batch(0)), module(batch(0))) == pytest.approx(plan.error, rel=1e-6)
    assert dict(plan.tried)[plan.bytes] == pytest.approx(plan.error, rel=1e-3)


def test_a_lower_fidelity_has_the_error_that_the_compilers_option_gives(plan, module):
    assert list(plan.fidelities) == ["hifi3", "hifi2", "lofi"]
    settings = {"weight_dtypes": plan.weight_dtypes, "options": {"math_fidelity": "lofi"}}
    rough = ttrt.compile(module, batch(0), arithmetic="chip", **settings)
    found = error(rough(batch(0)), module(batch(0)))
    assert found == pytest.approx(plan.fidelities["lofi"], rel=1e-3)
    assert found > 1.2 * plan.error
    assert plan.math_fidelity == ("lofi" if found <= 0.03 else "hifi2")


def test_a_budget_that_nothing_meets_is_said_to_be_so(model, module, compiles):
    plan = model.search_precision(batch(0), max_error=1e-5)
    assert not plan and not compiles and set(plan.weight_dtypes.values()) == {"bf16"}
    assert (
        f"no plan meets the budget of 1e-05: with no weight narrowed, the error is {plan.error:.3g}"
        in str(plan)
    )
    assert 1e-3 < plan.error < 1e-2


def test_a_metric_sees_each_batch_and_decides(model, module, compiles):
    seen = set()

    def disagreement(found, expected):
        seen.add(expected.sum().item())
        return (found.argmax(-1) != expected.argmax(-1)).float().mean()

    batches = [batch(1), (batch(2),), {"x": batch(3)}]
    plan = model.search_precision(batches=batches, max_error=0.6, metric=disagreement)
    assert seen == {module(batch(seed)).sum().item() for seed in (1, 2, 3)}
    assert set(plan.weight_dtypes.values()) == {"bfp_bf4"} and len(compiles) == 1
    assert 0 < plan.error <= 0.6 and plan.error * 96 == pytest.approx(round(plan.error * 96))


def test_a_model_that_is_already_narrow_is_searched_from_its_wide_weights(module, plan, compiles):
    narrow = ttrt.compile(module, batch(0), options={"experimental_weight_dtype": "bfp_bf4"})
    compiles.clear()
    assert narrow.search_precision(batch(0), max_error=0.03) == plan and len(compiles) == 2


def test_a_jax_functions_float32_weights_may_become_bfloat16():
    import jax.numpy as jnp

    weights = [jnp.asarray(batch(seed).float().numpy().T) for seed in (1, 2)]
    x = jnp.asarray(batch(0).float().numpy())
    model = ttrt.compile(lambda w, x: x @ w[0] + 0.01 * (x * x) @ w[1], weights, x, weights=["w"])

    def metric(found, expected):
        return jnp.linalg.norm(found - expected) / jnp.linalg.norm(expected)

    plan = model.search_precision(weights, x, max_error=0.005, metric=metric)
    assert plan and list(plan.weight_dtypes.values()) == ["bf16", "bfp_bf4"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"max_error": math.nan}, "max_error must be a finite number"),
        ({"max_error": 0.1, "metric": "kl"}, "metric must be a function"),
        ({"max_error": 0.1, "metric": lambda x, y: x - y}, "metric must give one number"),
        ({"max_error": 0.1, "batches": batch(1)}, "put this one in a list"),
        ({"max_error": 0.1, "batches": [batch(1)[:3]]}, "compiled for"),
    ],
)
def test_bad_arguments_are_refused(model, keywords, message):
    with pytest.raises(ttrt.Error, match=message):
        model.search_precision(batch(0), **keywords)


def test_a_shared_weight_stays_wide_if_its_narrow_copies_would_take_more():
    shared, last = (nn.Linear(WIDTH, WIDTH, bias=False).bfloat16() for _ in range(2))
    module = nn.Sequential(*[shared, nn.Tanh()] * 4, last)
    plan = ttrt.compile(module, batch(0)).search_precision(batch(0), max_error=1)
    assert plan.weight_dtypes == {"0.weight": "bf16", "8.weight": "bfp_bf4"}
    assert plan.bytes == BYTES["bf16"] + BYTES["bfp_bf4"]


def test_a_model_with_nothing_to_narrow_is_refused():
    with pytest.raises(ttrt.Error, match="no weight of the model is the second operand"):
        ttrt.compile(torch.tanh, batch(0)).search_precision(batch(0), max_error=0.1)


def test_the_ranking_names_the_module_and_the_line(model, line_of):
    leader = next(x for x in model.rank_ops(batch(0)).effects if x.ops[0].name == "matmul")
    assert leader.module == "layers.1"
    assert f"at {line_of('the step')} in layers.1" in str(leader)


def test_the_page_plots_each_try_and_keeps_names_as_text(tmp_path):
    tried = [(100, 0.5), (150, 0.01), (200, math.inf), (300, 0.0)]
    plan = PrecisionPlan({"<script>": "bf16"}, 0.01, 0.02, 150, 300, {}, tried)
    plan.save_page(path := tmp_path / "plan.html")
    page = path.read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "http" not in page
    dots = ET.fromstring(page[page.index("<svg") : page.index("</svg>") + 6]).findall("circle")
    xs, ys = ([float(dot.get(axis)) for dot in dots[:3]] for axis in ("cx", "cy"))
    assert len(dots) == 4 and xs == sorted(xs) and ys == sorted(ys)


def test_small_savings_fill_what_a_large_one_leaves_of_the_budget():
    savings = {"first": (10, 1.0), "large": (100, 20.0), "small": (4, 2.0), "last": (4, 9.0)}
    levels = {
        name: [Level("wide", size, 0.0), Level("narrow", 0, cost)]
        for name, (size, cost) in savings.items()
    }
    chosen = smallest_choice(levels, lambda choice: sum(savings[x][1] for x in choice) <= 10)
    assert chosen == {"first": "narrow", "small": "narrow"}
