"""Ops ranked by their effect on the outputs."""

import math

import numpy as np
import pytest
import torch

import ttrt
from arithmetic.recordings import compute, error
from support import PROGRAMS, normal
from ttrt.ir.locations import module_path

FINE = {"math_fidelity": "HiFi4", "fp32_dest_acc_en": True}
ROUGH = FINE | {"math_fidelity": "LoFi"}


def chain(configs):
    builder = ttrt.Builder()
    x, weight = (builder.input((32, 32), "float32") for _ in "xw")
    for config in configs:
        (x,) = builder.add("matmul", x, weight, compute_config=config)
    builder.output(x)
    return builder.build(), [normal(32, 32), np.linalg.qr(normal(32, 32, seed=1))[0]]


def test_a_lone_op_causes_the_whole_error():
    binary, (x, weight) = chain([ROUGH])
    ranking = ttrt.rank_ops(binary, [x, weight])
    wanted = error(compute(binary, [x, weight], "chip"), x.astype(np.float64) @ weight)
    assert [ranking.total, ranking.effects[0].error] == pytest.approx([wanted] * 2, rel=1e-3)


def test_one_rough_op_is_found_among_many_of_its_kind():
    ranking = ttrt.rank_ops(*chain([FINE] * 29 + [ROUGH] + [FINE] * 10))
    (group,) = ranking.effects
    assert len(group.ops) == 40 and [op.index for op in group.worst.ops] == [29]
    assert "40 matmul ops" in str(ranking) and "from op 29" in str(ranking)


def test_a_large_error_that_barely_reaches_the_output_ranks_low():
    builder = ttrt.Builder()
    x, weight, small = (builder.input((32, 32), "float32") for _ in "xws")
    (rough,) = builder.add("matmul", x, weight, compute_config=ROUGH)
    (damped,) = builder.add("multiply", rough, small)
    (fine,) = builder.add("matmul", x, weight, compute_config=FINE)
    builder.output(*builder.add("add", damped, fine))
    inputs = [normal(32, 32), normal(32, 32, seed=1), np.full((32, 32), 2.0**-10, np.float32)]
    first, second = ttrt.rank_ops(builder.build(), inputs).effects
    assert (first.ops[0].index, second.ops[0].index) == (2, 0)
    assert second.error == pytest.approx(3.1e-2 * 2**-10, rel=0.2)  # LoFi's error, as recorded.


def test_an_op_that_loses_everything_leads():
    builder = ttrt.Builder()
    (x,) = builder.add("exp", builder.input((32, 32), "bfloat16"))
    (x,) = builder.add("sqrt", x)  # The chip gives an infinity for any NaN.
    builder.output(x)
    values = torch.ones(32, 32)
    assert all(each.error < 1e-2 for each in ttrt.rank_ops(builder.build(), [values]).effects)
    values[3, 3] = torch.nan
    leader = ttrt.rank_ops(builder.build(), [values]).effects[0]
    assert (leader.ops[0].name, leader.error) == ("exp", math.inf)


@pytest.mark.parametrize(("name", "culprit"), [("gpt2_f32", "softmax"), ("llama_bfp8", "typecast")])
def test_a_models_errors_add_up_and_the_known_culprit_leads(name, culprit):
    binary = ttrt.load(PROGRAMS / f"models/{name}.ttnn")
    inputs = ttrt.read_inputs(PROGRAMS / f"models/{name}.inputs.safetensors", binary)
    ranking = ttrt.rank_ops(binary, inputs)
    assert ranking.effects[0].ops[0].name == culprit
    together = math.hypot(*(each.error for each in ranking.effects))
    assert together == pytest.approx(ranking.total, rel=0.25)


@pytest.mark.parametrize(
    ("location", "path"),
    [
        ('loc("layers.0.mlp/aten.linear#3"("/src/net.py":24:0))', "layers.0.mlp"),
        ('loc("jit(forward)/block/attention/dot_general")', "block/attention"),
        ('loc("jit(forward)/div")', None),
        ('loc("aten.add#7"("/src/net.py":24:0))', None),
    ],
)
def test_a_location_names_its_module(location, path):
    assert module_path(location) == path
