"""Fuzz with atheris, guided by coverage: python -m fuzz.guided FOLDER [libFuzzer's arguments]

FOLDER keeps the corpus from run to run. A finding stops the run, and is saved as a binary.
"""

import sys
from pathlib import Path
from random import Random

import atheris  # type: ignore[import-untyped]
import torch  # noqa: F401  Imported first, so that it is not instrumented.

with atheris.instrument_imports(include=["ttrt"]):
    import ttrt.executor.generate  # noqa: F401  It imports the executor and every op.
    from fuzz.mutations import mutate
    from fuzz.seeds import seeds, text_seeds, ttir_seeds
    from fuzz.target import PROCESS_MEMORY_MB, SECONDS, cap_memory, outcome


def attempt(data: bytes) -> None:
    outcome(data)


def mutator(data: bytes, max_size: int, seed: int) -> bytes:
    random = Random(seed)
    if random.random() < 0.1:
        return bytes(atheris.Mutate(data, max_size))
    return mutate(data, random)[:max_size]


if __name__ == "__main__":
    corpus = Path(sys.argv[1], "corpus")
    corpus.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(seeds() + text_seeds() + ttir_seeds()):
        (corpus / f"seed_{number}").write_bytes(data)
    cap_memory()
    caps = [f"-timeout={SECONDS}", f"-rss_limit_mb={PROCESS_MEMORY_MB}", "-max_len=65536"]
    arguments = [sys.argv[0], str(corpus), f"-artifact_prefix={sys.argv[1]}/", *caps, *sys.argv[2:]]
    atheris.Setup(arguments, attempt, custom_mutator=mutator)
    atheris.Fuzz()
