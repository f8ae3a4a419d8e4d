"""How many dumps of StableHLO or VHLO run?

Usage: python -m benchmarks.stablehlo_dumps GIGABYTES GIGAFLOPS SECONDS FILE ...

A function past either size is only compiled by XLA. Each file has a process, and so many seconds.
"""

import multiprocessing
import sys
import time
from collections import Counter
from multiprocessing.connection import Connection

import ttrt
from ttrt.stablehlo import program, xla  # noqa: F401  Imported once, before the forks.


def is_within(text: str, gigabytes: float, gigaflops: float) -> bool:
    try:
        executable = xla.compiled(text)
    except ttrt.OutOfMemoryError:
        return False
    memory, devices = executable.get_compiled_memory_stats(), len(executable.local_devices())
    size = memory.argument_size_in_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes
    flops = executable.cost_analysis().get("flops", 0)
    return bool(size * devices <= gigabytes * 1e9 and flops * devices <= gigaflops * 1e9)


def attempt(file: str, sizes: list[float], progress: Connection) -> None:
    """Sends how far it has got, after each step."""
    try:
        binary = ttrt.load(file)
        for each in binary.programs:
            binary.require_supported(each)
        progress.send("loads")
        fits = [is_within(x.ops[0]["function"].source.whole, *sizes) for x in binary.programs]
        progress.send("compiles")
        for each in binary.programs if all(fits) else ():
            with ttrt.open_mesh(each.mesh_shape) as mesh:
                mesh.submit(binary, ttrt.generate_inputs(binary, each.index), each.index)
        progress.send("runs" if all(fits) else "compiles, and is too large")
    except ttrt.Error as error:
        print(error, flush=True)
        progress.send("is refused")


def outcome(file: str, sizes: list[float], seconds: float) -> str:
    context, reached = multiprocessing.get_context("fork"), "starts"
    ours, theirs = context.Pipe()
    (process := context.Process(target=attempt, args=(file, sizes, theirs))).start()
    process.join(seconds)
    ending = {None: ", and is out of time", 0: ""}.get(process.exitcode, ", and crashes")
    process.kill()
    process.join()
    while ours.poll():
        reached = ours.recv()
    return reached + ending


if __name__ == "__main__":
    *sizes, seconds = map(float, sys.argv[1:4])
    counts = Counter[str]()
    for file in sys.argv[4:]:
        start, result = time.monotonic(), outcome(file, sizes, seconds)
        counts[result] += 1
        print(f"{file} {result} ({time.monotonic() - start:.0f} s)", flush=True)
    print(dict(counts))
