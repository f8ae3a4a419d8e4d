"""Whole models, warm: from torch tensors to `to_torch()`."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

import ttrt
from benchmarks import weights
from benchmarks.measuring import (
    LARGE,
    ROOT,
    TTRT,
    Peers,
    Row,
    interleaved,
    remote,
    require,
    timed,
    whole_process,
)
from benchmarks.peers import eager_gpt2

# The compiler swaps GELU's tanh form for the exact one, which moves even float32 logits.
SAME_MODEL = ttrt.Limits(tolerance=4e-2)


def runner(path: Path, inputs: Sequence[Any]) -> Callable[[], torch.Tensor]:
    binary = ttrt.load(path)
    mesh = ttrt.open_mesh(binary.mesh_shape)
    return lambda: mesh.submit(binary, inputs)[0].to_torch()


@torch.no_grad()
def _logits(model: Any, tokens: torch.Tensor) -> Any:
    return model(tokens, use_cache=False).logits


def gpt2(peers: Peers) -> Iterator[Row]:
    # Without bfloat16 instructions, the peer takes many seconds for each pass.
    narrow_rounds = 31 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else 3
    for name, dtype, rounds in ("f32", torch.float32, 31), ("bf16", torch.bfloat16, narrow_rounds):
        model, inputs = weights.gpt2(dtype)
        ours = runner(LARGE / f"gpt2_124m_{name}.ttnn", inputs)
        eager = partial(_logits, model, inputs[0])
        require(ttrt.judge(ours(), eager(), SAME_MODEL), "transformers")
        work = f"GPT-2 124M, {name}"
        mine, theirs = interleaved(rounds, timed(ours), timed(eager))
        yield Row(work, mine, "eager `transformers`", theirs, 1.0)
        if not peers.jax:
            yield Row(work, mine, "JAX, jitted", None)
            continue
        with tempfile.TemporaryDirectory() as folder:
            files = weights.save(Path(folder, "in"), inputs), Path(folder, "out.npy")
            with remote(peers.jax, "jax_gpt2.py", *files) as ask:
                mine, theirs = interleaved(9, timed(ours), partial(ask, "run"))
            require(ttrt.judge(ours(), np.load(files[1]), SAME_MODEL), "JAX")
        yield Row(work, mine, "JAX, jitted", theirs)


def dispatch(_: Peers) -> Iterator[Row]:
    path = ROOT / "programs/models/gpt2_bf16.ttnn"
    inputs: list[Any] = ttrt.read_inputs(path.with_suffix(".inputs.safetensors"), ttrt.load(path))
    ours = runner(path, inputs)
    for peer, fused, target in ("eager torch", False, 1.5), ("eager torch, fused", True, None):
        eager = partial(eager_gpt2.forward, inputs, fused=fused)
        require(ttrt.judge(ours(), eager()), peer)
        mine, theirs = interleaved(300, timed(ours), timed(eager))
        yield Row("`models/gpt2_bf16`", mine, peer, theirs, target)


def mesh(_: Peers) -> Iterator[Row]:
    whole, split = weights.llama()
    one, eight = runner(LARGE / "llama_1x1.ttnn", whole), runner(LARGE / "llama_1x8.ttnn", split)
    require(ttrt.judge(eight(), one()), "llama_1x1")
    mine, theirs = interleaved(21, timed(eight), timed(one))
    yield Row("`llama_1x8`, time", mine, "`llama_1x1`", theirs, 1.3)


def compare(_: Peers) -> Iterator[Row]:
    path, inputs = LARGE / "gpt2_124m_f32.ttnn", weights.gpt2(torch.float32)[1]
    checked = partial(ttrt.compare_ops, ttrt.load(path), inputs, mesh=ttrt.open_mesh())
    plain = runner(path, inputs)
    require(checked().passed, "float64")
    plain()
    mine, theirs = interleaved(5, timed(checked), timed(plain))
    yield Row("`compare_ops` on GPT-2 f32, warm", mine, "a warm `submit`", theirs, 5)
    with tempfile.TemporaryDirectory() as folder:
        run = *TTRT, "run", path, "--inputs", weights.save(Path(folder, "inputs"), inputs)
        runs = interleaved(5, whole_process(*run, "--compare"), whole_process(*run))
    mine, theirs = ([usage.seconds for usage in column] for column in runs)
    yield Row("`--compare` on GPT-2 f32, whole process", mine, "a plain run", theirs, 6)
