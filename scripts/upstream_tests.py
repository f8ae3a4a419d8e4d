"""Load and run tt-mlir's own tests: `python scripts/upstream_tests.py CHECKOUT`.

It takes each file under test/ that has TTNN ops and layouts and is meant to be valid, and runs its
public functions on generated inputs. The tests state no values, so none are compared.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import ttrt

_MEANT_TO_FAIL = re.compile(r"RUN: *not |expected-error|verify-diagnostics|negative")


def is_candidate(path: Path) -> bool:
    text = path.read_text(encoding="utf-8")
    code = re.sub("//.*", "", text)
    is_ttnn = "ttnn_layout<" in code and '"ttnn.' in code
    return is_ttnn and not _MEANT_TO_FAIL.search(f"{path.parent.name} {path.name} {text}")


def outcome(path: Path) -> str:
    stage = "do not load"
    try:
        binary = ttrt.load(path)
        stage = "have an unsupported op" if binary.unsupported_ops() else "fail to run"
        for program in binary.programs:
            if not program.private:
                with ttrt.open_mesh(program.mesh_shape) as mesh:
                    inputs = ttrt.generate_inputs(binary, program=program.index)
                    mesh.submit(binary, inputs, program=program.index)
    except ttrt.Error as error:
        print(error)
        return stage
    return "run"


if __name__ == "__main__":
    files = filter(is_candidate, sorted(Path(sys.argv[1], "test").rglob("*.mlir")))
    counts = Counter(map(outcome, files))
    print(f"Of {counts.total()}:", ", ".join(f"{n} {what}" for what, n in counts.most_common()))
