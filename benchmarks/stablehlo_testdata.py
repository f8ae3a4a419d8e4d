"""The test data of openxla/stablehlo, through the compiler: which cases give the stored result?

Usage: python -m benchmarks.stablehlo_testdata FOLDER [COUNT [SEED]], for stablehlo/testdata.

A case holds its inputs and its expected result as constants. Its inputs are made arguments here, or
the compiler would fold the whole case away.
"""

import random
import sys
from collections import Counter
from pathlib import Path

import torch

import ttrt
from ttrt.stablehlo import module as modules
from ttrt.stablehlo import xla
from ttrt.stablehlo.binary import XlaFunction
from ttrt.stablehlo.compiler import CompilerError, compile_stablehlo
from ttrt.stablehlo.dumped import as_dumped
from ttrt.stablehlo.program import Source
from ttrt.stablehlo.rebuilding import rebuild


def part(text: str, which: str) -> Source:
    """The case's "inputs", its "expected" results, or its "computation"."""
    with as_dumped(text, "case.mlir") as module:
        main = modules.main_function(module)
        ops = modules.children(main)[:-1]
        checks = [op for op in ops if modules.target_of(op).startswith("check.")]
        calls = [op for op in ops if op.name == "func.call" and not op.operands]
        given = [op for op in calls if op.attributes["callee"].value.startswith("inputs")]
        inputs = [value for op in given for value in op.results]
        if which == "computation":
            rest = [op for op in ops if op not in checks and op not in given]
            rebuild(main, rest, inputs, [op.operands[0] for op in checks])
        else:
            results = inputs if which == "inputs" else [op.operands[1] for op in checks]
            rebuild(main, [op for op in ops if op not in checks], [], results)
        return Source(modules.verified_text(module))


def agrees(found: torch.Tensor, expected: torch.Tensor, is_narrow: bool) -> bool:
    """Within a few roundings of the largest value. The compiler keeps float16 as bfloat16."""
    x, y = found.double().reshape(expected.shape), expected.double()
    share = (2**-5 if is_narrow else 1e-4) * expected.is_floating_point()
    largest = float(y[y.isfinite()].abs().max()) if y.isfinite().any() else 0.0
    return torch.allclose(x, y, rtol=0, atol=share * largest, equal_nan=True)


def outcome(text: str) -> tuple[str, str]:
    try:
        source = part(text, "computation")
        inputs, expected = (xla.run(part(text, x).whole, []) for x in ("inputs", "expected"))
        function = XlaFunction(source)
        values = [port.shards(x) for port, x in zip(function.inputs, inputs, strict=True)]
        wanted = [port.shards(x) for port, x in zip(function.outputs, expected, strict=True)]
    except ttrt.Error as error:
        return "A type or a value that no device holds", str(error)
    try:
        binary = ttrt.load(compile_stablehlo(modules.labelled(source.text), keep=False).data)
        with ttrt.open_mesh() as mesh:
            found = [each.to_torch() for each in mesh.submit(binary, values)]
    except CompilerError as error:
        return "The compiler refuses it", error.complaint
    except ttrt.Error as error:
        return "ttrt refuses the binary", str(error)
    # The host takes any number but zero for true.
    found = [x != 0 if y.dtype is torch.bool else x for x, y in zip(found, expected, strict=True)]
    if all(agrees(x, y, "f16>" in text) for x, y in zip(found, wanted, strict=True)):
        return "Right", ""
    return "Wrong", " ".join(op.name for op in binary.programs[0].ops if op.name != "deallocate")


def main(folder: str, count: str = "160", seed: str = "0") -> None:
    files = sorted(Path(folder).glob("*.mlir"))
    counts: Counter[str] = Counter()
    for file in sorted(random.Random(int(seed)).sample(files, min(int(count), len(files)))):
        kind, detail = outcome(file.read_text())
        counts[kind] += 1
        print(f"{file.stem}: {kind}: {detail[:300]}", flush=True)
    print("", "| Outcome | Cases |", "|---|---|", sep="\n")
    print(*(f"| {kind} | {number} |" for kind, number in counts.most_common()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
