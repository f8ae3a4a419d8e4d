"""Inputs as whole tensors, which any stage of a program can be given, however it shards them."""

import math
from collections.abc import Sequence

import torch

from ttrt.errors import Error
from ttrt.executor.generate import generate_inputs
from ttrt.files import PathLike
from ttrt.formats.tensors.reading import read_inputs
from ttrt.ir.ports import Port, input_ports
from ttrt.ir.program import Binary, Program
from ttrt.ir.types import Shape
from ttrt.stablehlo.placement import Placement, placements
from ttrt.tensor.shards import Shard, Shards, joined, spread


def whole_inputs(
    binary: Binary,
    program: Program,
    files: Sequence[PathLike],
    seed: int,
    shapes: Sequence[Shape] | None = None,
) -> list[Shard]:
    """From the files, or else generated. `shapes` are the whole ones, if another stage tells."""
    if files:
        values = read_inputs(files, binary, program.index)
    else:
        values = generate_inputs(binary, program.index, seed=seed)
    return wholes_of(program, values, shapes or whole_shapes(program))


def wholes_of(
    program: Program,
    values: Sequence[Shards],
    shapes: Sequence[Shape],
    stated: Sequence[Placement | None] = (),
) -> list[Shard]:
    hints, wholes = dict(enumerate(stated)), []
    for port, shape, value in zip(input_ports(program), shapes, values, strict=True):
        shards = spread(value, math.prod(port.mesh_shape))
        wholes.append(_placement(port, shape, hints.get(port.index)).join(shards).reshape(shape))
    return wholes


def whole_shapes(program: Program) -> list[Shape]:
    return [port.whole_shape or port.type.shape for port in input_ports(program)]


def stated_placements(binary: Binary) -> list[Placement]:
    """How its first program's inputs are sharded. A later stage may no longer say."""
    return [_placement(x, x.whole_shape or x.type.shape) for x in input_ports(binary.programs[0])]


def values_for(
    program: Program, wholes: Sequence[Shard], stated: Sequence[Placement | None] = ()
) -> list[Shards]:
    """`stated` is how the inputs are sharded, where the program does not record that itself."""
    ports, hints = input_ports(program), dict(enumerate(stated))
    if len(ports) != len(wholes):
        raise Error(f"it takes {len(ports)} inputs, and not {len(wholes)}")
    found = []
    for port, values in zip(ports, wholes, strict=True):
        whole = torch.view_as_real(values) if values.is_complex() else values
        parts = _placement(port, tuple(whole.shape), hints.get(port.index)).split(whole)
        found.append(joined([part.reshape(port.type.shape) for part in parts]))
    return found


def _placement(port: Port, whole: Shape, stated: Placement | None = None) -> Placement:
    if math.prod(whole) == port.type.volume:
        return Placement()
    if port.sharding and port.whole_shape == whole:
        return Placement.of(port.sharding, port.mesh_shape, len(whole))
    fitting = list(placements(whole, port.type.volume, port.mesh_shape))
    if not fitting:
        raise Error(f"its {port} has shape {list(port.type.shape)}, and not {list(whole)}")
    alike = [each for each in fitting if each.local_shape(whole) == port.type.shape]
    return stated if stated in fitting else (alike or fitting)[0]
