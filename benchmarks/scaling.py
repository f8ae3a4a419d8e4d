"""Ten times the job. Start-up is left out where it can be, since it would hide any growth."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import ttrt
from benchmarks.measuring import ROOT, TTRT, Peers, Row, interleaved, whole_process

# Prints the time, and the growth of peak memory, of loading and running a binary once.
_LOAD_AND_RUN = """
import resource, sys, time, ttrt
mesh, generate = ttrt.open_mesh(), ttrt.generate_inputs
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
before, start = peak(), time.perf_counter()
binary = ttrt.load(sys.argv[1])
(out,) = mesh.submit(binary, generate(binary, init="zeros"))
print([time.perf_counter() - start, peak() - before])
assert out.to_torch().aminmax() == ((len(binary.programs[0].ops) - 1) // 2,) * 2
"""

# The same, in CPU time, of reading a file of text or a folder of tensors.
_READ = """
import os, resource, sys, time, ttrt, ttrt.formats.ttir.functions
from ttrt.formats.tensors.files import read_tensors
read = read_tensors if os.path.isdir(sys.argv[1]) else ttrt.load
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
before, start = peak(), time.process_time()
kept = read(sys.argv[1])
print([time.process_time() - start, peak() - before])
"""


def _chain(path: Path, additions: int, rows: int) -> Path:
    """Adds one to its input, over and over."""
    b = ttrt.Builder()
    x, one = b.input((rows, 1024)), b.op("ones", shape=(1, 1))
    for _ in range(additions):
        x, spent = b.op("add", x, one), x
        b.deallocate(spent)
    b.output(x)
    b.save(path)
    return path


def _rows(work: str, small: list[list[float]], large: list[list[float]]) -> Iterator[Row]:
    for column, (what, unit) in enumerate((("time", "ms"), ("memory", "MB"))):
        ours, theirs = ([sample[column] for sample in side] for side in (large, small))
        yield Row(f"{work}, {what}", ours, "a tenth of that", theirs, 11, unit)


def _ttir(ops: int) -> str:
    type = "tensor<8x8xf32>"
    lines = (
        f'%{n + 1} = "ttir.exp2"(%{n}) : ({type}) -> {type} loc(#loc{n})\n' for n in range(ops)
    )
    locations = "".join(f'#loc{n} = loc("exp2.{n}")\n' for n in range(ops))
    function = f"func.func @f(%0: {type}) -> {type} {{\n{''.join(lines)}return %{ops} : {type}\n}}"
    return f"module {{\n{function}\n}}\n{locations}"


def _log(path: Path, dumps: int) -> None:
    lines = f"// -----// IR Dump After CSE (cse) //----- //\n{_ttir(100)}".splitlines(keepends=True)
    path.write_text("".join(f"2026-06-08T10:31:02.5Z {line}" for line in lines) * dumps)


def _export(path: Path, files: int) -> None:
    path.mkdir()
    for index in range(files):
        shutil.copy(ROOT / "tests/data/tensorbin/tiled.tensorbin", path / f"arg{index}.tensorbin")


def readers() -> Iterator[Row]:
    jobs: dict[str, tuple[Callable[[Path, int], object], int]] = {
        "Loading 30,000 ops of TTIR": (lambda path, ops: path.write_text(_ttir(ops)), 3000),
        "Loading from a log of 3,000 dumps": (_log, 300),
        "Reading 3,000 .tensorbin files": (_export, 300),
    }
    for work, (write, size) in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, name) for name in ("small", "large")]
            for path, count in zip(paths, (size, 10 * size), strict=True):
                write(path, count)
            runs = interleaved(3, *(whole_process(sys.executable, "-c", _READ, p) for p in paths))
            yield from _rows(work, *([json.loads(usage.output) for usage in side] for side in runs))


def tenfold(_: Peers) -> Iterator[Row]:
    yield from readers()
    with tempfile.TemporaryDirectory() as folder:
        jobs = {"50,000 ops": ((2500, 1), (25000, 1)), "400 MB tensors": ((10, 10**4), (10, 10**5))}
        for work, sizes in jobs.items():
            paths = [_chain(Path(folder, f"{at}.ttnn"), *size) for at, size in enumerate(sizes)]
            runs = interleaved(
                5, *(whole_process(sys.executable, "-c", _LOAD_AND_RUN, p) for p in paths)
            )
            yield from _rows(work, *([json.loads(usage.output) for usage in side] for side in runs))

        for count in (100, 1000):
            for copy in range(count):
                target = Path(folder, str(count), str(copy))
                target.mkdir(parents=True)
                for file in (ROOT / "programs/core").glob("embedding.*"):
                    shutil.copy(file, target)
        runs = interleaved(
            3, *(whole_process(*TTRT, "test", Path(folder, n)) for n in ("100", "1000"))
        )
        sides = ([[usage.seconds, usage.peak_bytes] for usage in side] for side in runs)
        yield from _rows("`ttrt test` on 1,000 cases, whole process", *sides)
