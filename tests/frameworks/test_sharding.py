"""Meshes, block floats and models without weights. Expected values are eager PyTorch's."""

import json
import runpy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ttrt
from support import ROOT

X = torch.linspace(-2, 2, 256).reshape(4, 64)


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 128), nn.Tanh(), nn.Linear(128, 64, bias=False))


def input_shapes(model):
    program = model.binary.programs[0]
    return dict(zip(program.input_names, (ref.shape for ref in program.inputs), strict=True))


def test_patterns_and_tensors_choose_the_shards(cli):
    module = mlp()
    shardings = {"0.*": ("model",), module[2].weight: (None, "model"), X: ("batch", None)}
    model = ttrt.compile(module, X, mesh_shape=(2, 4), shardings=shardings)
    shapes = {"0.weight": (32, 64), "0.bias": (32,), "2.weight": (64, 32), "x": (2, 64)}
    assert sorted(input_shapes(model).values()) == sorted(shapes.values())
    for _ in range(2):
        assert_close(model(X), module(X))
        module[2].weight.data[5, 100] += 1  # Its shards are copies.
    assert model.compare(X)
    assert ttrt.run_case(model.save("suite/mlp", X)).passed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"shardings": {"*.wieght": ("model",)}}, r"'\*.wieght', which matches nothing.*0.weight"),
        ({"shardings": {"input": ("model",)}}, "input, .* dimension 0 does not divide by 8"),
        ({"shardings": {"0.bias": ("heads",)}}, 'the axes are "batch" and "model"'),
        ({"shardings": {"0.bias": (None, "model")}}, "an axis or None for each dimension"),
        ({"shardings": {torch.ones(2): ("model",)}}, "not one of the model's"),
        ({"shardings": "auto"}, "no tensor-parallel plan .* batch of 4 does not divide by 8"),
        ({"shardings": "auto", "mesh_shape": None}, "needs a mesh_shape"),
        ({"weight_dtypes": {"fc.*": "bfp_bf8"}}, r"'fc.\*', which matches nothing"),
        ({"weight_dtypes": {"default": "int4"}}, "the choices are bf16, bfp_bf8, bfp_bf4"),
        ({"weight_dtypes": "missing.json"}, "missing.json: No such file"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(ttrt.Error, match=message):
        ttrt.compile(mlp(), X, **{"mesh_shape": (1, 8)} | settings)


def test_a_gather_along_both_axes_is_refused(line_of):
    def similarities(x):
        return x @ x.T  # gathered

    with pytest.raises(ttrt.Error, match=rf"{line_of('gathered')}: .*mesh_shape=\(1, 8\)"):
        ttrt.compile(similarities, X.view(8, 32), mesh_shape=(2, 4), shardings="auto")


def test_a_split_dimension_is_gathered_for_the_ops_that_need_it_whole():
    torch.manual_seed(0)
    convolution, x = nn.Conv2d(1, 4, 3, padding=1), torch.randn(1, 1, 16, 8)

    def function(x):
        return x.flip(2), convolution(x), *x.sort(2, descending=True), x.cumsum(2)

    model = ttrt.compile(function, x, mesh_shape=(1, 8), shardings={"x": (None, None, "model")})
    assert_close(model(x), function(x))


def test_weight_dtypes_follow_the_last_pattern(tmp_path):
    path = tmp_path / "plan.json"
    path.write_text(json.dumps({"2.*": "bf16", "default": "bfp_bf8", "2.weight": "bfp_bf4"}))
    module, x = mlp().bfloat16(), X.bfloat16()
    model = ttrt.compile(module, x, weight_dtypes=path, arithmetic="chip")
    products = [op for op in model.binary.programs[0].ops if op.name in ("linear", "matmul")]
    assert [op["b"].dtype for op in products] == ["bfloat8_b", "bfloat4_b"]
    before = model(x)
    module[2].weight.data.neg_()
    assert_close(model(x), -before)
    assert "bfloat4_b" in str(model.check())


def test_a_model_without_weights_is_checked_and_runs_once_it_has_them():
    with torch.device("meta"):
        module = mlp()
        model = ttrt.compile(module, X.to("meta"))
    assert model.check().fits
    with pytest.raises(ttrt.Error, match=r"0\.weight is on the meta device"):
        model(X)
    module.load_state_dict(mlp().state_dict(), assign=True)
    assert_close(model(X), mlp()(X))


def test_a_model_that_is_too_large_does_not_fit():
    huge = nn.Linear(1 << 16, 1 << 17, bias=False, device="meta", dtype=torch.bfloat16)  # 16 GiB
    x = torch.empty(32, 1 << 16, device="meta", dtype=torch.bfloat16)
    assert ttrt.compile(huge, x, system="n150").check().fits is False
    assert ttrt.compile(huge, x, system="t3k", shardings={"weight": ("model",)}).check().fits


@pytest.mark.parametrize("mesh_shape", [(1, 2), (1, 8), (2, 4)])
@torch.no_grad()
def test_a_data_parallel_resnet(mesh_shape):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.ResNetConfig(depths=[1], hidden_sizes=[32], embedding_size=16)
    module, images = transformers.ResNetModel(config).eval(), torch.randn(8, 3, 16, 16)
    model = ttrt.compile(module, images, mesh_shape=mesh_shape, shardings="auto")
    assert input_shapes(model)["pixel_values"][0] == 8 // mesh_shape[0] // mesh_shape[1]
    # The compiler pools in bfloat16.
    assert_close(dict(model(images)), dict(module(images)), atol=5e-3, rtol=1e-2)
    assert model.compare(images)


@pytest.mark.parametrize("mesh_shape", [(1, 2), (1, 8), (2, 4)])
@pytest.mark.parametrize("family", ["Llama", "Qwen2", "Qwen3"])
@torch.no_grad()
def test_tensor_parallel_decoding(family, mesh_shape):
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": 64, "head_dim": 32}
    heads = {"num_attention_heads": 16, "num_key_value_heads": 8}
    config = getattr(transformers, f"{family}Config")(num_hidden_layers=1, **sizes, **heads)
    module = transformers.AutoModelForCausalLM.from_config(config).eval()
    ours, theirs = (transformers.StaticCache(config, 32) for _ in range(2))
    ids = torch.randint(64, (mesh_shape[0], 5))
    for steps in 1, 3:
        settings = {"mesh_shape": mesh_shape, "shardings": "auto"}
        model = ttrt.compile(module, ids, cache=ours, **settings)
        assert model.compare(ids, cache=ours)
        for _ in range(steps):
            logits = model(ids, cache=ours).logits
            assert_close(logits, module(ids, cache=theirs).logits)
            ids = logits[:, -1:].argmax(-1)
    assert_close(ours.layers[0].keys, theirs.layers[0].keys)
    assert input_shapes(model)["cache.layers.0.keys"] == (1, 8 // mesh_shape[1], 32, 32)


def test_the_example_says_what_does_not_fit(tmp_path, monkeypatch, capsys):
    pytest.importorskip("transformers")
    config = json.loads((ROOT / "examples/llama-3.1-8b.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 1}))
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "config.json"), "--context", "16384"])
    with pytest.raises(SystemExit, match="1"):
        runpy.run_path(str(ROOT / "examples/will_it_fit.py"), run_name="__main__")
    output = capsys.readouterr().out
    # A prefill's scores are 32 heads of 16384 x 16384 floats, or 32 GiB.
    assert "prefill: program main does not fit" in output and "32.00 GiB" in output
    assert "decode: program main fits" in output and "cache.layers.0.keys" in output
