"""A program's inputs and outputs as users name them: `input_3`, or the model's own name."""

import difflib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ttrt.errors import Error, abridged
from ttrt.ir.program import Program, Sharding
from ttrt.ir.types import MeshShape, Shape, TensorType

_COMPARED_LENGTH = 120


@dataclass(frozen=True)
class Port:
    role: str  # "input" or "output"
    index: int
    type: TensorType
    mesh_shape: MeshShape
    name: str | None = None
    sharding: Sharding | None = None

    @property
    def key(self) -> str:
        return f"{self.role}_{self.index}"

    @property
    def whole_shape(self) -> Shape | None:
        """The shape before it is split over the mesh, if the binary records how it is."""
        if self.sharding is None:
            return None
        shape = list(self.type.shape)
        for length, dim in zip(self.mesh_shape, self.sharding, strict=True):
            if dim is not None:
                shape[dim] *= length
        return tuple(shape)

    def misfit(self, shape: Sequence[int]) -> str:
        """The end of a sentence that says why a tensor of `shape` will not do."""
        text = f"has shape {list(shape)}, and must have {list(self.type.shape)}"
        if math.prod(self.mesh_shape) == 1:
            return text
        if self.whole_shape not in (None, self.type.shape):
            return f"{text} on each device, or {list(self.whole_shape or ())} as a whole"
        if self.sharding or math.prod(shape) <= self.type.volume:
            return f"{text} on each device"
        return (
            f"{text} on each device. The binary does not record how it is sharded, so a whole "
            "tensor cannot be split; give a shard for each device"
        )

    def __str__(self) -> str:
        return f"{self.role} {self.index}" + (f" ({abridged(self.name)})" if self.name else "")


def input_ports(program: Program) -> list[Port]:
    names, shardings = (
        dict(enumerate(program.input_names)),
        dict(enumerate(program.input_shardings)),
    )
    return [
        Port("input", at, ref.type, program.mesh_shape, names.get(at), shardings.get(at))
        for at, ref in enumerate(program.inputs)
    ]


def output_ports(program: Program) -> list[Port]:
    shardings = dict(enumerate(program.output_shardings))
    return [
        Port("output", at, ref.type, program.mesh_shape, sharding=shardings.get(at))
        for at, ref in enumerate(program.outputs)
    ]


def listing(ports: Sequence[Port]) -> str:
    entries = (f"{p.name or p.key} {p.type.dtype}{list(p.type.shape)}" for p in ports)
    return abridged(", ".join(entries), 400) or "none"


def keys_in_order(
    ports: Sequence[Port], keys: Collection[str], *, spares_allowed: bool = False
) -> list[str]:
    """The one of `keys` that names each port. `input_<i>` always means the position.

    With `spares_allowed`, keys may be left over if ports are given by name, as weights are.
    """
    known = _ports_by_key(ports)
    chosen: dict[int, str] = {}
    for key in filter(known.__contains__, keys):
        port, *namesakes = known[key]
        if namesakes:
            raise Error(
                f"{abridged(key)} names both {port.key} and {namesakes[0].key}; use those keys"
            )
        if port.index in chosen:
            raise Error(f"{port} is given twice, as {abridged(f'{chosen[port.index]} and {key}')}")
        chosen[port.index] = key
    missing = [port for port in ports if port.index not in chosen]
    unknown = [key for key in keys if key not in known]
    if spares_allowed and not missing and any(chosen[port.index] != port.key for port in ports):
        unknown = [key for key in unknown if key.removeprefix(f"{ports[0].role}_").isdecimal()]
    if missing or unknown:
        raise Error(_mismatch(ports, missing, unknown))
    return [chosen[port.index] for port in ports]


def _ports_by_key(ports: Sequence[Port]) -> dict[str, list[Port]]:
    named: dict[str, list[Port]] = {}
    for port in ports:
        if port.name:
            named.setdefault(port.name, []).append(port)
    return named | {port.key: [port] for port in ports}


def _mismatch(ports: Sequence[Port], missing: Sequence[Port], unknown: Sequence[str]) -> str:
    faults = []
    if missing:
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        first = missing[0]
        faults.append(
            f"lacks {first.key}{f' ({abridged(first.name)})' if first.name else ''}{more}"
        )
    if unknown:
        # Of many wrong keys, the one to show is the likeliest misspelling of a missing name.
        suspects = _nearest(missing[0].name or missing[0].key, unknown) if missing else []
        key = next(iter(suspects), unknown[0])
        matches = _nearest(key, [port.name or port.key for port in missing or ports])
        hint = f" (did you mean {' or '.join(map(abridged, matches))}?)" if matches else ""
        faults.append(f"has {abridged(key)}, which the program does not{hint}")
    roles = f"{ports[0].role}s" if ports else "tensors"
    return f"it {', and '.join(faults)}. The program's {roles} are: {listing(ports)}"


def _nearest(key: str, candidates: Sequence[str]) -> list[str]:
    """Names are cut short, since matching takes time by the square of their length."""
    short = {candidate[-_COMPARED_LENGTH:]: candidate for candidate in candidates}
    found = difflib.get_close_matches(key[-_COMPARED_LENGTH:], short, cutoff=0.5)
    return [short[match] for match in found]
