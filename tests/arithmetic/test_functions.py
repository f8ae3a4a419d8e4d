"""The elementwise functions, against real cards and the simulator's tables."""

import pytest
import torch

import ttrt
from data.chip import cards
from ttrt.card.tensix import functions
from ttrt.ir.specs import SPECS
from ttrt.ops.registry import KERNELS

POINTS = {str(points): points for points in cards.read()}
DIFFERENCES = {
    "wormhole/asinh/float32": "one point is a step off",
    "wormhole/gelu_bw/float32": "one point, where the slope crosses zero, is 8% off",
    "wormhole/gelu_bw/float32/special": "ttnn 0.81.1 keeps a NaN",
    "wormhole/pow_tensor/float32": "ttnn 0.81.1 is more accurate",
    "wormhole/pow_tensor/float32/special": "ttnn 0.81.1 keeps the sign of a zero",
    "wormhole/rsqrt/float32/special": "ttnn 0.81.1 takes -0 for zero",
    "blackhole/sqrt/float32/special": "ttnn 0.81.1 takes -0 for zero",
    "blackhole/log/bfloat16/special": "Wormhole's table takes -0 for zero",
}


@pytest.mark.parametrize("name", POINTS)
def test_chip_gives_the_bits_that_a_real_card_gave(name, request):
    if name in DIFFERENCES:
        request.applymarker(pytest.mark.xfail(reason=DIFFERENCES[name], strict=True))
    assert POINTS[name].are_equal().all()


@pytest.mark.parametrize("name", functions.UNLIKE_WORMHOLE)
def test_an_algorithm_gives_the_table_that_the_simulator_did(name):
    operands = torch.arange(1 << 16).short().view(torch.bfloat16)
    recorded = functions.look_up(name, True, operands)
    is_equal = functions.computed_table(name, True).view(torch.int16) == recorded.view(torch.int16)
    assert is_equal[~operands.isnan()].all()  # ttnn's host code gives all NaNs one sign.


@pytest.mark.parametrize(
    ("operand", "on_card"), [(0.49804693, 0.34491712), (0.5, 0.33654785), (2.9999957, 3.0007281)]
)
def test_a_fused_gelu_that_is_approximate_gives_what_both_cards_gave(operand, on_card):
    builder = ttrt.Builder()
    x, zero = builder.input((1, 1), "float32"), builder.input((1, 1), "float32")
    gelu = {"op_type": "Gelu", "params": [1.0]}
    builder.output(*builder.add("add", lhs=x, rhs=zero, activations=[gelu]))
    with ttrt.open_mesh(arithmetic="chip") as mesh:
        (result,) = mesh.submit(builder.build(), [torch.tensor([[operand]]), torch.zeros(1, 1)])
    assert result.to_torch().item() == torch.tensor(on_card).item()


_SETTINGS = {"parameter": 0.1, "min": 0.0, "max": 1.0, "rhs": 1.5, "approximate": "none"}
ELEMENTWISE = [
    name
    for name, spec in SPECS.items()
    if spec.shape is SPECS["add"].shape and name in KERNELS and "bitwise" not in name
    if "shift" not in name
]


@pytest.mark.parametrize("system", ["n150", "p150"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_every_elementwise_op_is_modelled_and_near_its_formula(system, dtype):
    builder = ttrt.Builder(system=system)
    x, y = builder.input((3, 40), dtype), builder.input((40,), dtype)
    for name in ELEMENTWISE:
        first, *others = (each for each in KERNELS[name].parameters if each not in ("op", "result"))
        are_settings = name.endswith("_scalar") or name == "leaky_relu"
        fields = {p: _SETTINGS[p] if are_settings or p == "approximate" else y for p in others}
        builder.output(*builder.add(name, **{first: x}, **fields))
    binary = builder.build()
    assert len(ELEMENTWISE) > 55 and not ttrt.coverage(binary).unmodelled

    inputs = [torch.linspace(0.1, 0.9, 120).view(3, 40), torch.linspace(1, 2, 40)]
    plain, chip = (
        ttrt.open_mesh(arithmetic=each).submit(binary, inputs) for each in ("torch", "chip")
    )
    for name, expected, found in zip(ELEMENTWISE, plain, chip, strict=True):
        tolerance = 2e-2 if dtype == "bfloat16" or name == "erfc" else 1e-5
        assert torch.allclose(found.to_torch(), expected.to_torch(), rtol=tolerance), name
