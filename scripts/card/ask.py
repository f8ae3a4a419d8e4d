"""Record ttnn's verdicts on generated one-op programs."""

import argparse
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from scripts.card import generate, mock, sweep
from scripts.card.records import MESHES, Case, write_cases

_PATIENCE_SECONDS = 240
_QUIET_CRASHES = {"OMPI_MCA_opal_signal": ""}


def verdicts(cases: list[Case], system: str, variables: dict[str, str]) -> Iterator[Case]:
    """A case that ends ttnn's process, or stalls it, counts as refused."""
    remaining = iter(cases)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-m", "scripts.card.worker", system]
    while True:
        with subprocess.Popen(
            command, env=os.environ | variables | _QUIET_CRASHES, **pipes
        ) as worker:
            for case in remaining:
                print(case.to_json(), file=worker.stdin)
                if not select.select([worker.stdout], [], [], _PATIENCE_SECONDS)[0]:
                    worker.kill()
                if answer := worker.stdout.readline():
                    yield Case.from_json(answer)
                    continue
                if worker.wait() > 0:
                    raise SystemExit(f"the script failed on {case.to_json()}")
                case.refusal = f"the process ended with signal {-worker.returncode}"
                yield case
                break
            else:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a .jsonl.xz file")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--count", type=int, help="this many random programs")
    which.add_argument("--sweep", action="store_true", help="each op in every dtype and layout")
    parser.add_argument("--seed", required=True)
    parser.add_argument("--family", action="append", help="only this family of generate.py")
    parser.add_argument("--large", action="store_true", help="at large and lopsided shapes")
    parser.add_argument("--compile-kernels", action="store_true", help="some 4 s for each case")
    parser.add_argument("--scratch", type=Path, help="where to keep ttnn's builds between runs")
    options = parser.parse_args()
    drawn = islice(generate.cases(options.seed, options.family, large=options.large), options.count)
    cases = list(sweep.cases(options.seed) if options.sweep else drawn)
    answered: list[Case] = []
    with tempfile.TemporaryDirectory() as temporary:
        for system in MESHES:
            scratch = options.scratch or Path(temporary)
            variables = mock.environment(system, scratch, compile_kernels=options.compile_kernels)
            if own := [case for case in cases if case.system == system]:
                answered += verdicts(own, system, variables)
    write_cases(options.out, answered)


if __name__ == "__main__":
    main()
