"""How many dumps of StableHLO or VHLO run?

Usage: python -m benchmarks.stablehlo_dumps MOST_ELEMENTS FILE ...

A function with a tensor past MOST_ELEMENTS, or inputs past four times that, is only checked.
"""

import math
import re
import sys
from collections import Counter

import ttrt
from ttrt.ir.program import Program


def largest(program: Program) -> float:
    shapes = set(re.findall(r"tensor<((?:\d+x)+)", program.ops[0]["function"].source.whole))
    sizes = (math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)
    return max(*sizes, 0, sum(ref.type.volume for ref in program.inputs) / 4)


def outcome(file: str, most: float) -> tuple[str, str]:
    binary, result = ttrt.load(file), "runs"
    for program in binary.programs:
        binary.require_supported(program)
        if largest(program) > most:
            result = "is checked"
            continue
        with ttrt.open_mesh(program.mesh_shape) as mesh:
            mesh.submit(binary, ttrt.generate_inputs(binary, program.index), program.index)
    return binary.stage, result


def main(most: str, *files: str) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for file in files:
        try:
            counts[outcome(file, float(most))] += 1
        except ttrt.Error as error:
            counts["A file", "is refused"] += 1
            print(error, flush=True)
    print(*(f"{' '.join(kind)}: {count}" for kind, count in sorted(counts.items())), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
