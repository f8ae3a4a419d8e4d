"""A quick, seeded sample of what fuzz/host_functions.py does at length."""

from collections import Counter
from random import Random

from fuzz.host_functions import STEPS, mutate, outcome, seeds
from fuzz.target import HOST_MEMORY_MB


def test_a_mutated_function_gives_a_result_or_an_error(monkeypatch):
    monkeypatch.setenv("TTRT_HOST_MEMORY_MB", str(HOST_MEMORY_MB))
    monkeypatch.setenv("TTRT_HOST_FUNCTION_STEPS", str(STEPS))
    random, originals = Random(0), seeds()
    outcomes = Counter(outcome(mutate(random.choice(originals), random)) for _ in range(100))
    assert min(outcomes[each] for each in ("ran", "stopped", "refused")) >= 5
