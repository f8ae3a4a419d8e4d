"""A quick, seeded sample of what fuzz/ does at length."""

from collections import Counter
from functools import partial

import pytest

from fuzz.host_functions import STEPS
from fuzz.seeds import seeds, text_seeds, ttir_seeds
from fuzz.sweep import FUZZERS
from fuzz.target import HOST_MEMORY_MB, outcome

SMALLER = {"binaries": partial(seeds, 18_000), "ttnn": partial(text_seeds, 12_000)}


@pytest.fixture(autouse=True)
def _caps(monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", str(HOST_MEMORY_MB))
    monkeypatch.setenv("TTRT_HOST_FUNCTION_STEPS", str(STEPS))


@pytest.mark.parametrize(
    ("kind", "count", "least"),
    [
        ("binaries", 240, {"ran": 61, "refused at load": 61, "refused at submit": 4}),
        ("ttnn", 150, {"ran": 16, "refused at load": 61}),
        ("ttir", 300, {"ran": 31, "refused at load": 101}),
        ("stablehlo", 100, {"ran": 10, "refused at load": 30}),
        ("gzip", 100, {"ran": 10, "refused at load": 30}),
        ("tensors", 400, {"read": 30, "refused": 100}),
        ("host_functions", 100, {"ran": 5, "stopped": 5, "refused": 5}),
    ],
)
def test_a_mutant_gives_a_result_or_an_error(kind, count, least):
    """Mutations that all died in the reader would show nothing of what comes after it."""
    if kind == "stablehlo":
        pytest.importorskip("jax")
    fuzzer = FUZZERS[kind]._replace(seeds=SMALLER.get(kind, FUZZERS[kind].seeds))
    assert Counter(map(fuzzer.outcome, fuzzer.mutants(count))) >= Counter(least)


def test_the_seeds_are_sound():
    assert set(map(outcome, ttir_seeds())) == {"ran"}
    assert set(map(FUZZERS["tensors"].outcome, FUZZERS["tensors"].seeds())) == {"read"}
