"""Draw one input, given what its program needs of it."""

import math
from dataclasses import dataclass, replace

import torch
import xxhash

from ttrt.ir.host_storage import host_bytes, stays_packed
from ttrt.ir.ports import Port
from ttrt.ir.specs import Axes, Domain
from ttrt.ir.types import TensorType
from ttrt.tensor.block_float import pack
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.pages import repeated
from ttrt.tensor.shards import Shard, Shards, joined, map_shards

INITS = ("scaled", "randn", "arange", "ones", "zeros")

_PLAIN_INTEGERS = 100  # Integers that index nothing are drawn below this.
_DISTINCT_PAGES = 251  # A prime, so that no stride through a cache always meets the same page.


@dataclass(frozen=True)
class Needs:
    indices: range | None = None
    mapping: tuple[int, int] | None = None
    """The experts and devices, if it places one on the other."""
    domains: frozenset[Domain] = frozenset()
    fan_in: int = 1
    sharded: Axes = frozenset()


@dataclass(frozen=True)
class Recipe:
    init: str
    seed: int
    ones_density: int

    def draw(self, port: Port, needs: Needs) -> Shards:
        """The same values each time, whichever other inputs have been drawn."""
        type, sample = port.type, self._sample(port.type)
        if not (type.dtype.is_block_float and stays_packed(type.shape, type.dtype)):
            return self._values(port, needs)

        def stored(values: Shard) -> Shard:
            packed = pack(values, type.dtype)
            return packed if sample == type else repeated(packed, type.shape[0])

        return map_shards(stored, self._values(replace(port, type=sample), needs))

    def spared_bytes(self, type: TensorType) -> int:
        """How much less of the host's memory an input takes because its pages repeat."""
        return host_bytes(type) - host_bytes(self._sample(type))

    def _sample(self, type: TensorType) -> TensorType:
        """The part that is drawn. A server's caches outweigh its model, so their pages repeat."""
        is_paged = type.dtype.is_block_float and len(type.shape) > 2
        if not is_paged or type.shape[0] <= _DISTINCT_PAGES or self.init == "arange":
            return type
        sample = replace(type, shape=(_DISTINCT_PAGES, *type.shape[1:]))
        return sample if stays_packed(sample.shape, sample.dtype) else type

    def _values(self, port: Port, needs: Needs) -> Shards:
        if needs.mapping:
            return _expert_mapping(port, *needs.mapping)
        if self.init not in ("scaled", "randn"):
            return self._pattern(port, needs)
        rows, columns = port.mesh_shape
        places = [
            (row * (0 in needs.sharded), column * (1 in needs.sharded))
            for row in range(rows)
            for column in range(columns)
        ]
        drawn = {place: _random(port, needs, self._generator(port, place)) for place in set(places)}
        return joined([drawn[place] for place in places])

    def _generator(self, port: Port, place: tuple[int, int]) -> torch.Generator:
        return torch.Generator().manual_seed(
            xxhash.xxh64_intdigest(f"{self.seed} {port.key} {place}".encode())
        )

    def _pattern(self, port: Port, needs: Needs) -> Shard:
        shape, span = port.type.shape, needs.indices
        if self.init == "arange":
            values = torch.arange(port.type.volume).reshape(shape)
        elif self.init == "ones":
            generator = self._generator(port, (0, 0))
            values = (torch.randint(self.ones_density, shape, generator=generator) == 0).long()
        else:
            values = torch.zeros(shape, dtype=torch.int64)
        return (values % len(span) + span.start if span else values).to(CARRIERS[port.type.dtype])


def _random(port: Port, needs: Needs, generator: torch.Generator) -> Shard:
    shape, carrier = port.type.shape, CARRIERS[port.type.dtype]
    if needs.indices or not port.type.dtype.is_float:
        span = needs.indices or range(bool(needs.domains), _PLAIN_INTEGERS)
        return torch.randint(span.start, span.stop, shape, generator=generator).to(carrier)
    if needs.domains:
        values = torch.empty(shape, dtype=carrier).uniform_(*_range(needs), generator=generator)
    else:
        values = torch.randn(shape, dtype=carrier, generator=generator)
    return values.div_(math.sqrt(needs.fan_in)) if needs.fan_in > 1 else values


def _range(needs: Needs) -> tuple[float, float]:
    """Well clear of zero, since a tiny variance or divisor makes huge results."""
    if Domain.UNIT not in needs.domains:
        return 0.5, 1.5
    return (-0.95 if len(needs.domains) == 1 else 0.25), 0.95


def _expert_mapping(port: Port, experts: int, devices: int) -> Shard:
    """Each device holds an equal run of the experts. Random ones would overfill some."""
    positions = torch.arange(port.type.volume).reshape(port.type.shape)
    expert, device = positions // max(devices, 1) % max(experts, 1), positions % max(devices, 1)
    run = experts // max(devices, 1)
    return ((device * run <= expert) & (expert < (device + 1) * run)).to(CARRIERS[port.type.dtype])
