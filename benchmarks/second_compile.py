"""The CPU time of a second, different small compile, beside that of `import torch`."""

import subprocess
import sys
import time

import psutil

from ttrt.stablehlo.compiler import compile_stablehlo


def cpu_seconds() -> float:
    """Of this process, its children, and theirs that have ended."""
    ours = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (ours, *ours.children()))


def module_of(op: str) -> str:
    return f"""module {{ func.func @main(%a: tensor<32x32xf32>) -> tensor<32x32xf32> {{
      %0 = stablehlo.{op} %a, %a : tensor<32x32xf32>
      %1 = stablehlo.tanh %0 : tensor<32x32xf32>
      return %1 : tensor<32x32xf32> }} }}"""


if __name__ == "__main__":
    steps = {
        "import torch": lambda: subprocess.run([sys.executable, "-c", "import torch"], check=True),
        "first compile": lambda: compile_stablehlo(module_of("add"), keep=False),
        "second compile": lambda: compile_stablehlo(module_of("multiply"), keep=False),
    }
    for name, step in steps.items():
        cpu, wall = cpu_seconds(), time.perf_counter()
        step()
        print(
            f"{name}: {cpu_seconds() - cpu:.2f} s of CPU, {time.perf_counter() - wall:.2f} s in all"
        )
