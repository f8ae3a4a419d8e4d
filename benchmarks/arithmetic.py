"""What the chip's arithmetic costs beside torch's."""

from collections.abc import Iterator
from functools import partial

import torch

import ttrt
from benchmarks import weights
from benchmarks.measuring import LARGE, Peers, Row, interleaved, require, timed
from ttrt.arithmetic import products
from ttrt.card.tensix.core import Core

_SAME_MODEL = ttrt.Limits(tolerance=0.1)


def gpt2(_: Peers) -> Iterator[Row]:
    binary, inputs = ttrt.load(LARGE / "gpt2_124m_bf16.ttnn"), weights.gpt2(torch.bfloat16)[1]

    def submit(mesh: ttrt.Mesh) -> torch.Tensor:
        return mesh.submit(binary, inputs)[0].to_torch()

    plain = partial(submit, ttrt.open_mesh())
    for name, rounds, target in ("chip", 21, 2), ("exact", 3, 60):
        modelled = partial(submit, ttrt.open_mesh(arithmetic=name))
        require(ttrt.judge(modelled(), plain(), _SAME_MODEL), name)
        mine, theirs = interleaved(rounds, timed(modelled), timed(plain))
        yield Row(f"GPT-2 124M, bf16, `{name}`", mine, "a plain submit", theirs, target)
    yield from _kernel()


def _kernel() -> Iterator[Row]:
    """The exact matmul, on the shape of GPT-2's widest layer."""
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randn(size, generator=generator).bfloat16() for size in ((128, 768), (768, 3072)))
    plain = partial(products.multiply, a, b, None, torch.bfloat16)
    for fidelity, phases in ("HiFi4", 4), ("LoFi", 1):
        exact = partial(Core(wormhole=True, phases=phases, wide=True).matmul, a, b)
        require(ttrt.judge(exact(), plain(), _SAME_MODEL), fidelity)
        mine, theirs = interleaved(15, timed(exact), timed(plain))
        yield Row(f"Exact 128 x 768 x 3072 matmul, {fidelity}", mine, "a plain product", theirs)
