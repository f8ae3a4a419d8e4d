"""A quick, seeded sample of what fuzz/ does at length."""

from collections import Counter
from random import Random

from fuzz.mutations import mutate
from fuzz.seeds import seeds, text_seeds, ttir_seeds
from fuzz.target import HOST_MEMORY_MB, outcome


def test_a_mutated_binary_gives_a_result_or_an_error(monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", str(HOST_MEMORY_MB))
    random, originals = Random(0), seeds(largest=18_000)
    outcomes = Counter(outcome(mutate(random.choice(originals), random)) for _ in range(240))
    # Mutations that all died in the reader would show nothing of the executor.
    assert outcomes["ran"] > 60
    assert outcomes["refused at load"] > 60
    assert outcomes["refused at submit"] > 3


def test_mutated_text_gives_a_result_or_an_error(monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", str(HOST_MEMORY_MB))
    random, originals = Random(0), text_seeds(largest=12_000)
    outcomes = Counter(outcome(mutate(random.choice(originals), random)) for _ in range(150))
    assert outcomes["ran"] > 15
    assert outcomes["refused at load"] > 60


def test_mutated_ttir_gives_a_result_or_an_error(monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", str(HOST_MEMORY_MB))
    random, originals = Random(0), ttir_seeds()
    assert {outcome(seed) for seed in originals} == {"ran"}
    outcomes = Counter(outcome(mutate(random.choice(originals), random)) for _ in range(300))
    assert outcomes["ran"] > 30
    assert outcomes["refused at load"] > 100
