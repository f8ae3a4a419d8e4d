"""`chip` and `exact` against what real ttnn computed on the simulated chips."""

import pytest

from arithmetic.recordings import FLOAT64, SYSTEMS, build, compute, digest, error, recordings
from data.chip.cases import CASES

# Of ttnn 0.75, only what the simulated Blackhole cannot run under 0.81.1.
SOURCES = [*SYSTEMS, "blackhole-0.75"]
EXACT = ("matmul", "linear", "binary", "cast", "table", "later", "quantize", "unary", "function")
SELECTIONS = ("special/max", "special/eq", "special/gt")
PRODUCTS = ("matmul", "linear", "conv")
APPROXIMATE = ("reduce", "softmax", "layer_norm", "rms_norm", "group_norm", "batch_norm")
APPROXIMATE += ("attention", "rotary", "transformer")


def chosen(families):
    return [
        pytest.param(source.partition("-")[0], name, recording, id=f"{source}/{name}")
        for source in SOURCES
        for name, recording in recordings(source).items()
        if name.startswith(families)
    ]


@pytest.mark.parametrize(("chip", "name", "recording"), chosen(EXACT))
def test_exact_gives_the_chips_bits(chip, name, recording, request):
    if name == "cast/f32_bfp8/bits":
        reason = "the chip keeps the leading bits of a NaN, where ttrt stores an infinity"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert digest(compute(*build(CASES[name], chip), "exact")) == recording.digest


@pytest.mark.parametrize(("chip", "name", "recording"), chosen(SELECTIONS))
def test_selections_treat_special_values_as_the_chip_does(chip, name, recording):
    assert digest(compute(*build(CASES[name], chip), "chip")) == recording.digest


def _factor(name):
    if name.startswith(PRODUCTS) and ("+acc" in name or "f32/default" in name):
        return 1.2
    return 1.5 if name.startswith("transformer") else 2


@pytest.mark.parametrize(
    ("chip", "name", "recording"),
    [each for each in chosen((*PRODUCTS, *APPROXIMATE, "later/product")) if each.values[2].error],
)
def test_chip_errs_as_much_as_the_chip(chip, name, recording):
    binary, inputs = build(CASES[name], chip)
    ratio = error(*(compute(binary, inputs, each) for each in ("chip", FLOAT64))) / recording.error
    factor = _factor(name.removeprefix("later/").replace("product", "matmul"))
    assert 1 / factor < ratio < factor


@pytest.mark.parametrize("chip", SYSTEMS)
def test_each_chip_has_a_hundred_recordings_that_were_drawn_at_random(chip):
    assert sum(name.startswith("later/") for name in recordings(chip)) >= 100


@pytest.mark.parametrize("name", ["bf16_bfp8", "bf16_bfp4", "f32_bfp8"])
def test_torchs_arithmetic_casts_to_block_floats_as_a_device_does(name):
    name = f"cast/{name}/normal"
    result = compute(*build(CASES[name], "blackhole"), "torch")
    assert digest(result) == recordings("blackhole")[name].digest


def test_torchs_arithmetic_loses_a_softmax_that_is_not_stable():
    name = "softmax/unstable_offset/bf16/HiFi4+acc"
    result = compute(*build(CASES[name], "blackhole"), "torch")
    assert not result.any() and digest(result) == recordings("blackhole")[name].digest
