"""Host tensor operations, each ending in the bytes that ttnn would hold."""

import hashlib
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import ttrt
from benchmarks.measuring import Peers, Row, geometric_mean, interleaved, remote, require, timed

SHAPE = (4096, 4096)


def _work(values: torch.Tensor) -> dict[str, Callable[[], bytes]]:
    def convert(data: bytes, source: str, target: str, layout: str) -> bytes:
        tensor = ttrt.Tensor.from_bytes(data, SHAPE, source, "tile")
        return tensor.typecast(target).to_layout(layout).to_bytes()

    plain = ttrt.Tensor.from_torch(values)
    tiled = plain.to_layout("tile")
    work: dict[str, Callable[[], bytes]] = {
        "tilize": lambda: plain.to_layout("tile").to_bytes(),
        "untilize": partial(convert, tiled.to_bytes(), "float32", "float32", "row_major"),
        "float32 to bfloat16": lambda: plain.typecast("bfloat16").to_bytes(),
    }
    for dtype in ("bfloat8_b", "bfloat4_b"):
        work[f"pack {dtype}"] = partial(lambda target: tiled.typecast(target).to_bytes(), dtype)
        packed = tiled.typecast(dtype).to_bytes()
        work[f"unpack {dtype}"] = partial(convert, packed, dtype, "float32", "tile")
    return work


def conversions(peers: Peers) -> Iterator[Row]:
    values = torch.randn(SHAPE, generator=torch.Generator().manual_seed(0))
    work = _work(values)
    mine, copies = interleaved(9, timed(work["tilize"]), timed(values.numpy().copy))
    yield Row("4096x4096, tilize", mine, "a plain copy (numpy)", copies)
    if not peers.ttnn:
        for name, ours in work.items():
            yield Row(f"4096x4096, {name}", interleaved(9, timed(ours))[0], "ttnn 0.81.1", None)
        return
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "values.npy"), values.numpy())
        with remote(peers.ttnn, "ttnn_host.py", Path(folder, "values.npy")) as ask:
            for name, ours in work.items():
                mine, answers = interleaved(9, timed(ours), partial(ask, name))
                require(hashlib.sha256(ours()).hexdigest() == answers[0][1], name)
                rows.append(
                    Row(f"4096x4096, {name}", mine, "ttnn 0.81.1", [a[0] for a in answers], 1)
                )
                yield rows[-1]
    yield geometric_mean(rows, 0.5)


def embedding(_: Peers) -> Iterator[Row]:
    generator = torch.Generator().manual_seed(0)
    table = torch.randn(50257, 768, generator=generator)
    indices = torch.randint(len(table), (8192,), generator=generator)
    eager = partial(torch.nn.functional.embedding, indices, table)

    def ours() -> torch.Tensor:
        return ttrt.embedding(indices, table).to_torch()

    require(torch.equal(ours(), eager()), "embedding")
    mine, theirs = interleaved(101, timed(ours), timed(eager))
    yield Row("Embedding, 8192 of 50257x768", mine, "`functional.embedding`", theirs, 1.2)
