"""A decode step of a 7B model with block-float weights and caches, in Falcon3-7B's sizes."""

import json
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

import ttrt
from benchmarks.measuring import Peers, Row, interleaved, timed, whole_process
from ttrt.executor.generate import deferred_inputs
from ttrt.executor.plan import RUNS_BEFORE_FUSING
from ttrt.tensor.block_float import Packed
from ttrt.tensor.deferred import Deferred
from ttrt.tensor.shards import Shards

LAYERS, WIDTH, HIDDEN, VOCABULARY = 28, 3072, 23040, 131072
HEADS, KEY_HEADS, HEAD_WIDTH = 12, 4, 256
USERS, PAGES_OF_A_USER, PAGE_SIZE = 32, 32, 32
PAGES = USERS * PAGES_OF_A_USER
WEIGHTS = [
    ((HEADS + 2 * KEY_HEADS) * HEAD_WIDTH, WIDTH),
    (WIDTH, WIDTH),
    (2 * HIDDEN, WIDTH),
    (WIDTH, HIDDEN),
]


class _Decoder:
    def __init__(self, layers: int) -> None:
        self.builder = b = ttrt.Builder(system="p150")
        tokens = b.input((USERS,), "uint32", "row_major")
        self._positions = b.input((USERS,), "int32", "row_major")
        self._table = b.input((USERS, PAGES_OF_A_USER), "int32", "row_major")
        self._angles = b.input((1, USERS, 1, HEAD_WIDTH // 2), "bfloat16")
        table = b.input((VOCABULARY, WIDTH), "bfloat16", "row_major")
        x = b.to_layout(b.embedding(tokens, table), "tile")
        for _ in range(layers):
            x = b.op("add", x, self._project(self._attend(self._norm(x)), WIDTH))
            gate, up = self._split(self._project(self._norm(x), 2 * HIDDEN), HIDDEN, HIDDEN)
            x = b.op("add", x, self._project(b.op("multiply", b.op("silu", gate), up), WIDTH))
        b.output(self._norm(x))

    def _norm(self, x: Any) -> Any:
        weight = self.builder.input((WIDTH,), "bfloat16")
        return self.builder.op("rms_norm", x, weight, epsilon=1e-6)

    def _project(self, x: Any, width: int) -> Any:
        """The weight comes in bfloat16, and a cached function packs it, as the compiler has it."""
        b, declared = self.builder, ((width, x.shape[-1]), "bfloat16", "tile", "host")
        pack = b.function(f"pack_{len(b.programs)}")
        pack.output(pack.to_device(pack.typecast(pack.input(*declared), "bfloat8_b")))
        return b.op("matmul", x, *b.load_cached(pack, b.input(*declared)), transpose_b=True)

    def _split(self, x: Any, *widths: int) -> Iterator[Any]:
        start, rank = 0, len(x.shape)
        for width in widths:
            bounds = {"begins": [0] * (rank - 1) + [start], "ends": [*x.shape[:-1], start + width]}
            yield self.builder.op("slice_static", x, **bounds, step=[1] * rank)
            start += width

    def _rotate(self, x: Any) -> Any:
        b, (left, right) = self.builder, self._split(x, HEAD_WIDTH // 2, HEAD_WIDTH // 2)
        cos, sin = b.op("cos", self._angles), b.op("sin", self._angles)
        first = b.op("subtract", b.op("multiply", left, cos), b.op("multiply", right, sin))
        second = b.op("add", b.op("multiply", right, cos), b.op("multiply", left, sin))
        return b.op("concat", first, second, dim=3)

    def _attend(self, x: Any) -> Any:
        b, widths = self.builder, [heads * HEAD_WIDTH for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
        query, key, value = (
            b.reshape(part, (1, USERS, part.shape[-1] // HEAD_WIDTH, HEAD_WIDTH))
            for part in self._split(self._project(x, sum(widths)), *widths)
        )
        caches = [b.input((PAGES, KEY_HEADS, PAGE_SIZE, HEAD_WIDTH), "bfloat8_b") for _ in "kv"]
        for cache, tokens in zip(caches, (self._rotate(key), value), strict=True):
            b.add("paged_update_cache", cache, tokens, self._positions, self._table)
        b.output(*caches)
        attended = b.op(
            "paged_scaled_dot_product_attention_decode",
            *(self._rotate(query), *caches, self._table),
            cur_pos_tensor=self._positions,
            is_causal=True,
        )
        return b.reshape(attended, (USERS, WIDTH))


def plain_products(dtype: torch.dtype) -> Callable[[], object]:
    """One layer's products, on weights that are held as `dtype`."""
    pairs = [(torch.randn(USERS, s[1], dtype=dtype), torch.randn(s, dtype=dtype)) for s in WEIGHTS]
    return lambda: [x @ weight.T for x, weight in pairs]


def _stored_whole(source: Deferred) -> Deferred:
    """A generated cache stores a few pages and repeats them. A real one stores every page."""

    def make() -> Shards:
        value = source.load()
        if not isinstance(value, Packed):
            return value
        return Packed.holding(replace(value.blocks, pieces=(value.blocks.data,)))

    return Deferred(make)


def _measure(path: str) -> dict[str, Any]:
    binary = ttrt.load(path)
    step = partial(ttrt.open_mesh().submit, binary, [*map(_stored_whole, deferred_inputs(binary))])
    for _ in range(RUNS_BEFORE_FUSING + 2):
        step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    layers = (timed(plain_products(dtype)) for dtype in (torch.float32, torch.bfloat16))
    return {"peak": peak, "seconds": interleaved(3, timed(step), *layers)}


def decode(peers: Peers) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = (peers.decode or Path(folder, "decode.ttnn")).absolute()
        if not peers.decode:
            _Decoder(LAYERS).builder.save(path)
        found = json.loads(whole_process(sys.executable, "-m", __name__, path)().output)
    yield Row("7B decode, peak memory", [found["peak"]], "12 GB", [12e9], 1.0, "MB")
    mine, *theirs = found["seconds"]
    for name, samples in zip(("float32", "bfloat16"), theirs, strict=True):
        whole = [LAYERS * seconds for seconds in samples]
        yield Row("7B decode, warm step", mine, f"its products in torch, {name}", whole, 1.2)


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1])))
