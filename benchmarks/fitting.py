"""Llama 3.1's shapes, checked with no weights: do they fit, and where does the time go?

Times are CPU seconds, with an empty cache. Memory is the peak of this process and the compiler's.
"""

import os
import tempfile
import threading
import time
from contextlib import suppress
from typing import Any
from unittest import mock

import psutil
import transformers

import ttrt
from benchmarks.measuring import ROOT
from examples.will_it_fit import compile_step

CONTEXT = 2048
ROWS = [
    ("8B", "n150", "bfp_bf8", CONTEXT),
    ("8B", "n150", None, 1),
    ("8B", "t3k", None, 1),
    ("70B", "n150", "bfp_bf4", 1),
    ("70B", "t3k", "bfp_bf8", CONTEXT),
    ("70B", "t3k", "bfp_bf8", 1),
]


def _compilers_seconds() -> float:
    return sum(sum(each.cpu_times()[:4]) for each in psutil.Process().children())


def _watch_memory(samples: list[int]) -> None:
    process = psutil.Process()
    while True:
        with suppress(psutil.NoSuchProcess):
            family = process, *process.children(recursive=True)
            samples.append(sum(each.memory_info().rss for each in family))
        time.sleep(0.25)


def _row(size: str, system: str, weights: str | None, tokens: int, samples: list[int]) -> str:
    from ttrt.frameworks import torch_model

    spent: dict[Any, float] = {}

    def timed(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            start = time.thread_time()
            result = function(*args, **kwargs)
            spent[function] = time.thread_time() - start
            return result

        return call

    recording, compiling = torch_model.Recording, ttrt.compile
    config = transformers.AutoConfig.from_pretrained(
        ROOT / f"examples/llama-3.1-{size.lower()}.json"
    )
    samples.clear()
    before, settings = _compilers_seconds(), {"batch": 1, "context": CONTEXT, "tokens": tokens}
    with (
        mock.patch.object(torch_model, "Recording", timed(recording)),
        mock.patch.object(ttrt, "compile", timed(compiling)),
    ):
        model = compile_step(config, system=system, weights=weights, **settings)
    found = timed(ttrt.Model.check)(model)
    own = spent[compiling] - spent[recording] + spent[ttrt.Model.check]
    shares = spent[recording], own, _compilers_seconds() - before
    cells = [
        f"{size}, {weights or 'bf16'}, {'decode' if tokens == 1 else 'prefill'}",
        system,
        f"{found.dram.peak / 2**30:.1f} GiB",
        "yes" if found.fits else "no",
        *(f"{seconds:.1f} s" for seconds in (sum(shares), *shares)),
        f"{max(samples) / 1e9:.1f} GB",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    memory: list[int] = []
    threading.Thread(target=_watch_memory, args=[memory], daemon=True).start()
    print("| Step | System | DRAM | Fits | Time | Tracing | ttrt | Compiler | Host memory |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as os.environ["TTRT_CACHE_DIR"]:
        for row in ROWS:
            print(_row(*row, memory), flush=True)
