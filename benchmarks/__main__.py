import argparse
import compileall
import os
import platform
from pathlib import Path

import torch

from benchmarks import (
    arithmetic,
    hoisted,
    host_ops,
    large_model,
    models,
    processes,
    scaling,
    workloads,
)
from benchmarks.measuring import HEADER, ROOT, Peers

GROUPS = {
    "models": workloads.models,
    "gpt2": models.gpt2,
    "7b": large_model.decode,
    "source": workloads.source,
    "dispatch": models.dispatch,
    "arithmetic": arithmetic.gpt2,
    "mesh": models.mesh,
    "compare": models.compare,
    "host": host_ops.conversions,
    "hoisted": hoisted.functions,
    "embedding": host_ops.embedding,
    "startup": processes.startup,
    "compile": processes.second_compile,
    "check": processes.check,
    "memory": processes.memory,
    "scaling": scaling.tenfold,
    "ranks": processes.ranks,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time ttrt and its peers.")
    parser.add_argument("groups", nargs="*", help=f"some of {', '.join(GROUPS)}; default: all")
    parser.add_argument("--ttnn-python", type=Path, help="a Python that has ttnn 0.81.1")
    parser.add_argument("--jax-python", type=Path, help="a Python that has jax and safetensors")
    parser.add_argument("--decode", type=Path, help="a decode step of Falcon3-7B, for 7b")
    parser.add_argument(
        "--dump", type=Path, help="a large program, such as GPT-OSS-120B, for check"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"there is no group {min(unknown)}")

    for package in (
        "runtime",
        "ttrt_cli",
    ):  # pip does this for torch, but not in an editable install.
        compileall.compile_dir(ROOT / package, quiet=1)
    capability = torch.backends.cpu.get_cpu_capability()
    print(f"{platform.machine()} {capability}, {os.cpu_count()} cores, torch {torch.__version__}\n")
    print(HEADER)
    peers = Peers(arguments.ttnn_python, arguments.jax_python, arguments.decode, arguments.dump)
    for name in arguments.groups or GROUPS:
        for row in GROUPS[name](peers):
            print(row, flush=True)


main()
