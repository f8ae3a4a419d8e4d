"""Random choices for one-op programs: mostly what a compiler emits, and often not."""

import math
import random
from dataclasses import replace

from scripts.card.records import MESHES, Case, declared
from ttrt import Builder
from ttrt.card.chip import Chip
from ttrt.card.system import describe
from ttrt.ir.types import DType, Layout, MemoryConfig, TensorType, ceil_div, round_up, rows_of_cores

FLOATS = ("bfloat16", "bfloat16", "float32")
INTEGERS = ("int32", "uint32", "uint16", "uint8")
DRAM, L1 = MemoryConfig("dram"), MemoryConfig("l1")
_WHOLE_TILES = (32, 32, 64, 64, 96, 128, 256, 512)
_AWKWARD = (1, 1, 2, 3, 5, 7, 8, 16, 17, 24, 31, 33, 40, 48, 65, 100, 130, 300)
_LONG = (1024, 2048, 4096, 5000, 8192, 16384, 50257, 131072)


class Draw:
    """`odd` is the chance that each property of an operand departs from the usual."""

    def __init__(self, seed: str, system: str) -> None:
        self.random, self.system = random.Random(seed), system
        self.chip = Chip.of(describe(system))
        self.odd = self.pick(0.03, 0.12, 0.3)

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability: float = 0.5) -> bool:
        return self.random.random() < probability

    def usually(self, usual, *others):
        return self.pick(*others) if self.chance(self.odd) else usual

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def dim(self, shape) -> int:
        return self.between(-len(shape), len(shape) - 1) if shape else 0

    def size(self) -> int:
        return self.pick(*(_WHOLE_TILES if self.chance() else _AWKWARD))

    def long(self) -> int:
        return self.pick(*_LONG)

    def scaled(self, size: int) -> int:
        return size

    def shape(self, rank: int | None = None, *, at_least: int = 0) -> tuple[int, ...]:
        if rank is None:
            rank = max(at_least, self.usually(self.pick(1, 2, 2, 2, 3, 3, 4, 4, 4), 0, 5, 5, 6, 7))
        batch = [self.pick(1, 1, 2, 2, 3, 4) for _ in range(rank - 2)]
        sizes = batch + [self.size() for _ in range(min(rank, 2))]
        if rank and self.chance(0.05):
            sizes[-1] = self.long()
        return tuple(sizes)

    def dtype(self, *usual: str) -> str:
        return self.usually(self.pick(*usual or FLOATS), *DType)

    def any_dtype(self) -> str:
        return self.pick(*FLOATS, *DType)

    def tensor(self, shape, dtype=None, layout="tile", place=DRAM) -> TensorType:
        """Usually as asked. `place` may name a kind of sharding."""
        dtype = DType(self.usually(dtype, *DType) if dtype else self.dtype())
        layout = Layout("tile" if dtype.is_block_float else self.usually(layout, *Layout))
        type = TensorType(tuple(shape), dtype, layout)
        return self.placed(type, self.usually(place, DRAM, L1, L1, "sharded", "sharded", None))

    def either_layout(self) -> str:
        return self.pick("tile", "tile", "row_major")

    def placed(self, type: TensorType, place) -> TensorType:
        return replace(type, memory=self.shards(type, place) if isinstance(place, str) else place)

    def shards(self, type: TensorType, kind: str) -> MemoryConfig:
        """Usually a shard spec that suits `type`."""
        if kind == "sharded":
            kind = self.pick("height_sharded", "height_sharded", "width_sharded", "block_sharded")
        height, width = math.prod(type.padded_shape[:-1]), type.padded_shape[-1]
        down, across = (32, 32) if type.layout == "tile" else self.pick((1, 1), (1, 8), (32, 32))
        most = 8 if kind == "block_sharded" else self.pick(2, 4, 8, 8, 32, 64)
        rows, columns = (
            size if kind == whole else round_up(ceil_div(size, self.between(1, most)), unit)
            for size, unit, whole in (
                (height, down, "width_sharded"),
                (width, across, "height_sharded"),
            )
        )
        counts = ceil_div(height, rows), ceil_div(width, columns)
        if self.chance(0.06):
            rows, columns = self.pick((rows + 8, columns), (rows, columns * 2), (rows, columns + 3))
        if self.chance(0.06):
            counts = self.pick((counts[0] + 1, counts[1]), (max(counts[0] // 2, 1), counts[1]))
        return self.spec(kind, (rows, columns), counts)

    def spec(self, kind: str, shard, counts) -> MemoryConfig:
        """`counts` is the number of shards down and across."""
        cores, block = math.prod(counts), [(0, 0, counts[1] - 1, counts[0] - 1)]
        ranges = block if kind == "block_sharded" else rows_of_cores(cores, self.chip.columns)
        return MemoryConfig("l1", kind, shard, cores, ranges=ranges)

    def compute_config(self) -> dict | None:
        precise = {"math_fidelity": "HiFi4", "fp32_dest_acc_en": True}
        return self.pick(None, precise, precise, {"math_fidelity": "HiFi2", "packer_l1_acc": True})

    def case(self, name: str, *, out=None, dtype=None, layout=None, place=..., **fields) -> Case:
        """Unless told otherwise, a result is like the first operand, and usually lies there."""
        fields = {field: value for field, value in fields.items() if value is not None}
        b = Builder(MESHES[self.system], self.system)
        if dtype and DType(dtype).is_block_float:
            layout = "tile"
        results = b.add(name, out=out, dtype=dtype, layout=layout, **declared(b, fields))
        if isinstance(out, list):
            return Case(self.system, name, fields, out)
        types = [self._result(ref.type, b, place) for ref in results]
        if name in ("sort", "topk"):
            types[1] = replace(types[0], dtype=DType(self.pick("uint16", "uint16", "uint32")))
        return Case(self.system, name, fields, types)

    def _result(self, type: TensorType, b: Builder, place) -> TensorType:
        if place is ...:
            place = type.memory or DRAM
            if place.is_sharded and type.shape != b.inputs[0].shape:
                place = self.pick(DRAM, L1, place.layout)
            place = self.usually(place, DRAM, DRAM, L1, L1, "sharded")
        return self.placed(type, place)


class Lopsided(Draw):
    """Usual operands, of which one dimension is often far longer than the others."""

    def __init__(self, seed: str, system: str) -> None:
        super().__init__(seed, system)
        self.odd = 0.02

    def size(self) -> int:
        return self.long() if self.chance(0.25) else super().size()

    def long(self) -> int:
        size = int(2 ** self.random.uniform(10, 20))
        return self.pick(size, round_up(size, 32), 1 << size.bit_length())

    def scaled(self, size: int) -> int:
        return size * self.pick(1, 1, 2, 4, 8, 16)

    def shape(self, rank: int | None = None, *, at_least: int = 0) -> tuple[int, ...]:
        rank = max(at_least, self.pick(1, 2, 2, 3, 3, 4, 4, 5)) if rank is None else rank
        sizes = [self.pick(1, 1, 2, 3) for _ in range(rank - 2)]
        sizes += [Draw.size(self) for _ in range(min(rank, 2))]
        if sizes:
            sizes[self.pick(-1, self.dim(sizes))] = self.long()
        return tuple(sizes)
