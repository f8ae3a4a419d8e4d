"""Try seeded mutations, and count the outcomes: python -m fuzz.sweep KIND FOLDER [COUNT [SEED]]

Findings are saved in FOLDER. After a crash or a hang, the cause is in `latest/` there.
"""

import faulthandler
import os
import pkgutil
import shutil
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from fuzz import host_functions, mutations, seeds, target, tensors


class Fuzzer(NamedTuple):
    seeds: Callable[[], Sequence[Any]]
    mutate: Callable[[Any, Random], Any] = mutations.mutate
    outcome: Callable[[Any], str] = target.outcome
    files: Callable[[Any], Mapping[str, bytes]] = lambda data: {"mutant": data}

    def mutants(self, count: int, seed: int = 0) -> Iterator[Any]:
        random, originals = Random(seed), self.seeds()
        return (self.mutate(random.choice(originals), random) for _ in range(count))


FUZZERS = {
    "binaries": Fuzzer(seeds.seeds),
    "ttnn": Fuzzer(seeds.text_seeds),
    "ttir": Fuzzer(seeds.ttir_seeds),
    "stablehlo": Fuzzer(lambda: pkgutil.resolve_name("fuzz.stablehlo:seeds")()),  # It needs JAX.
    "gzip": Fuzzer(seeds.ttir_seeds, mutations.mutate_gzipped),
    "tensors": Fuzzer(tensors.seeds, tensors.mutate, tensors.outcome, dict),
    "host_functions": Fuzzer(
        host_functions.seeds,
        host_functions.mutate,
        host_functions.outcome,
        lambda mutant: {"mutant": mutant.text.encode()},
    ),
}


def sweep(fuzzer: Fuzzer, folder: Path, count: int = 2000, seed: int = 0) -> Counter[str]:
    outcomes, latest = Counter[str](), folder / "latest"
    for number, mutant in enumerate(fuzzer.mutants(count, seed)):
        shutil.rmtree(latest, ignore_errors=True)
        tensors.write(fuzzer.files(mutant), latest)
        faulthandler.dump_traceback_later(target.SECONDS, exit=True)
        try:
            outcomes[fuzzer.outcome(mutant)] += 1
        except Exception:
            outcomes["finding"] += 1
            print(shutil.copytree(latest, folder / f"finding_{seed}_{number}", dirs_exist_ok=True))
            traceback.print_exc(limit=-3)
    faulthandler.cancel_dump_traceback_later()
    return outcomes


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in FUZZERS:
        sys.exit(f"{__doc__}\nKIND is one of {', '.join(FUZZERS)}.")
    target.cap_memory()
    os.environ["TTRT_HOST_FUNCTION_STEPS"] = str(host_functions.STEPS)
    faulthandler.enable()
    counts = sweep(FUZZERS[sys.argv[1]], Path(sys.argv[2]), *map(int, sys.argv[3:]))
    print(dict(counts))
    sys.exit(bool(counts["finding"]))
