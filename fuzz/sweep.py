"""Try seeded mutations, and count the outcomes: python -m fuzz.sweep FOLDER [COUNT [SEED]]

Files that are findings are saved in FOLDER. After a crash or a hang, it is `latest.ttnn`.
"""

import faulthandler
import sys
import traceback
from collections import Counter
from pathlib import Path
from random import Random

from fuzz.mutations import mutate
from fuzz.seeds import seeds, text_seeds, ttir_seeds
from fuzz.target import SECONDS, cap_memory, outcome


def sweep(folder: Path, count: int = 2000, seed: int = 0) -> Counter[str]:
    random, originals = Random(seed), seeds() + text_seeds() + ttir_seeds()
    outcomes: Counter[str] = Counter()
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        data = mutate(random.choice(originals), random)
        (folder / "latest.ttnn").write_bytes(data)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        try:
            outcomes[outcome(data)] += 1
        except Exception:
            outcomes["finding"] += 1
            print((folder / "latest.ttnn").replace(folder / f"finding_{seed}_{number}.ttnn"))
            traceback.print_exc(limit=-3)
    faulthandler.cancel_dump_traceback_later()
    return outcomes


if __name__ == "__main__":
    cap_memory()
    faulthandler.enable()
    counts = sweep(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    print(dict(counts))
    sys.exit(bool(counts["finding"]))
