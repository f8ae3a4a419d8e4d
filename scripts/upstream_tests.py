"""Load and run tt-mlir's own tests: `python scripts/upstream_tests.py FOLDER [STAGE]`.

It takes each file under FOLDER that is of STAGE, by default TTNN, and is meant to be valid, and
runs its public functions on generated inputs. The tests state no values, so none are compared.
"""

import sys
from collections import Counter
from pathlib import Path

import ttrt
from ttrt.formats.loader import read_dumps
from ttrt.formats.mlir.dumps import choose


def is_candidate(path: Path, stage: str) -> bool:
    try:
        dump = choose(read_dumps(path))[0]
    except ttrt.Error:
        return False
    has_layouts = stage != "TTNN" or "ttnn_layout<" in dump.text
    is_valid = not dump.is_meant_to_fail and "negative" not in f"{path.parent.name} {path.name}"
    return dump.stage == stage and has_layouts and is_valid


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
        print(error, flush=True)
        return stage
    return "run"


if __name__ == "__main__":
    folder, stage, *_ = *sys.argv[1:], "TTNN"
    files = [path for path in sorted(Path(folder).rglob("*.mlir")) if is_candidate(path, stage)]
    counts = Counter(map(outcome, files))
    print(f"Of {counts.total()}:", ", ".join(f"{n} {what}" for what, n in counts.most_common()))
