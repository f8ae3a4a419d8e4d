"""Give a reference the inputs of a program, and find its outputs among the program's shards."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch

from ttrt.compare.arrangement import Arrangement, ranked
from ttrt.compare.source import STABLEHLO_OP
from ttrt.device.grid import Grid
from ttrt.device.transport import Transport
from ttrt.errors import Error, UnsupportedError, located
from ttrt.executor.inputs import Input, as_value
from ttrt.files import PathLike
from ttrt.formats.loader import load, read_dumps
from ttrt.formats.mlir.dumps import choose
from ttrt.formats.mlir.stages import STABLEHLO, STAGES, VHLO
from ttrt.ir.ports import Port, input_ports, output_ports
from ttrt.ir.program import Binary, Program
from ttrt.ir.types import Shape, mesh_text, squeezed
from ttrt.stablehlo.binary import STUB
from ttrt.stablehlo.extra import require_jax
from ttrt.stablehlo.placement import Placement, placements
from ttrt.tensor.casts import CARRIERS
from ttrt.tensor.shards import Shard, Shards, joined, map_shards, spread

if TYPE_CHECKING:
    from ttrt.stablehlo.program import Source


class _Slot(NamedTuple):
    """An input or output of the reference."""

    shape: Shape
    dtype: torch.dtype
    stated: Placement | None = None
    is_flag: bool = False


def read_reference(path: PathLike, program: Program, stage: str | None) -> "Source | Binary":
    """A binary, or text of any stage. Of several dumps in a log, the default is the earliest."""
    if not os.fspath(path).endswith(".ttnn"):
        dumps = read_dumps(path)
        known = [dump for dump in dumps if dump.stage in STAGES] or dumps
        with located(path):
            taken = choose(dumps, stage or str(known[0].number))
        if taken[0].stage in (VHLO, STABLEHLO, None):
            require_jax()
            from ttrt.stablehlo.program import Source

            sources = Source.all_in(taken, os.fspath(path))
            named = (each for each in sources if each.function == program.name)
            return next(named, sources[program.index if program.index < len(sources) else 0])
        stage = stage or taken[0].stage
    return load(path, stage=stage)


class Interface:
    """A source has whole tensors. Another binary has whole ones too, or the same shards."""

    def __init__(self, reference: "Source | Binary", binary: Binary, program: Program) -> None:
        self.name, self._mesh = reference.name, program.mesh_shape
        self.reference: Source | tuple[Binary, Program]
        if isinstance(reference, Binary):
            theirs = _counterpart(reference, program)
            is_source = [op.name for op in theirs.ops] == [STABLEHLO_OP]
            self.reference = theirs.ops[0]["function"].source if is_source else (reference, theirs)
        else:
            self.reference = reference
        self.ports = input_ports(program)
        with located(f"{self.name} and {binary.name} are not of one program"):
            self._inputs, self._outputs = self._slots()
            self._input_choices = self._choices(self.ports, self._inputs, "input")
            self._output_choices = self._choices(output_ports(program), self._outputs, "output")

    def loaded(self, inputs: Sequence[Input]) -> list[Shards]:
        """The program's inputs, on all its devices."""
        grid, values = Grid(self._mesh, Transport()), []
        for data, port in zip(inputs, self.ports, strict=True):
            with located(port):
                values.append(as_value(data, port, grid, set()))
        return values

    def with_equal_replicas(self, inputs: Sequence[Input]) -> list[Input]:
        """Generated inputs, where only the reference says which are replicas, or truth values."""

        def suited(data: Input, slot: _Slot, choices: Sequence[Placement], value: Shards) -> Input:
            if slot.is_flag:
                data = value = map_shards(lambda x: (x.double() > 0).to(x.dtype), value)
            if not (is_source and isinstance(value, tuple)):
                return data
            first: dict[object, Shard] = {}
            blocks = self._placement(choices, value).blocks or [()] * len(value)
            return joined(list(map(first.setdefault, blocks, value)))

        is_source = not isinstance(self.reference, tuple)
        if not is_source and not any(slot.is_flag for slot in self._inputs):
            return list(inputs)
        return list(map(suited, inputs, self._inputs, self._input_choices, self.loaded(inputs)))

    def reference_inputs(self, values: Sequence[Shards]) -> list[Shards]:
        converted = []
        for port, slot, choices, value in zip(
            self.ports, self._inputs, self._input_choices, values, strict=True
        ):
            placement = self._placement(choices, value)
            if (
                isinstance(self.reference, tuple)
                and self.reference[1].inputs[port.index].type == port.type
            ):
                converted.append(value)
                continue
            if not (isinstance(self.reference, tuple) or placement.fits(spread(value, 1))):
                raise Error(f"{port} differs between devices, and {self.name} has it replicated")
            whole = (
                value
                if placement.blocks or isinstance(self.reference, tuple)
                else spread(value, 1)[0]
            )
            converted.append(Arrangement(placement).to_reference(whole, slot.shape, slot.dtype))
        return converted

    def output_arrangement(self, position: int, ours: Shards, theirs: Shards | None) -> Arrangement:
        """Where the reference leaves an output's placement to the compiler, the values tell."""
        choices = self._output_choices[position]
        fits = ranked(ours, theirs, self._mesh, permuted=False) if theirs is not None else []
        return Arrangement(
            next((x.placement for _, x in fits if x.placement in choices), choices[0])
        )

    def is_ambiguous(self, position: int) -> bool:
        return len(self._output_choices[position]) > 1

    def _placement(self, choices: Sequence[Placement], value: Shards) -> Placement:
        fitting = (
            x for x in choices if len(choices) == 1 or x.fits(spread(value, math.prod(self._mesh)))
        )
        return next(fitting, choices[0])

    def _slots(self) -> tuple[list[_Slot], list[_Slot]]:
        if isinstance(source := self.reference, tuple):
            program = source[1]
            if program.mesh_shape not in ((1, 1), self._mesh):
                meshes = (
                    f"{mesh_text(program.mesh_shape)} mesh, and the other a {mesh_text(self._mesh)}"
                )
                raise Error(f"one has a {meshes}")
            inputs, outputs = (
                [_Slot(ref.shape, CARRIERS[ref.dtype]) for ref in side]
                for side in (program.inputs, program.outputs)
            )
            for at in program.flag_inputs:
                inputs[at] = inputs[at]._replace(is_flag=True)
            return inputs, outputs
        if source.is_stub:
            raise UnsupportedError(f"{self.name} is {STUB}; take an earlier dump")
        inputs, outputs = (
            [
                _Slot(type.shape, type.dtype, stated, type.dtype is torch.bool)
                for type, stated in zip(*side, strict=True)
            ]
            for side in (
                (source.inputs, source.input_placements),
                (source.outputs, source.output_placements),
            )
        )
        return inputs, outputs

    def _choices(
        self, ports: Sequence[Port], slots: Sequence[_Slot], role: str
    ) -> list[list[Placement]]:
        """The placements that each input or output may have."""
        if len(ports) != len(slots):
            raise Error(f"the first has {len(slots)} {role}s, and the second has {len(ports)}")
        return list(map(self._fitting, ports, slots))

    def _fitting(self, port: Port, slot: _Slot) -> list[Placement]:
        def fits(placement: Placement) -> bool:
            if len(placement.blocks) not in (0, math.prod(self._mesh)):
                return False
            return squeezed(placement.local_shape(slot.shape)) == squeezed(port.type.shape)

        known = [slot.stated, Placement()]
        if port.sharding:
            axes = [
                [x for x in (0, 1) if port.sharding[x] == dim] for dim in range(len(slot.shape))
            ]
            known.append(Placement.over(self._mesh, axes))
        found = [x for x in known if x is not None and fits(x)][:1]
        if found := found or list(
            filter(fits, placements(slot.shape, port.type.volume, self._mesh))
        ):
            return found
        shapes = f"{list(slot.shape)} in the first, and {list(port.type.shape)} in the second"
        raise Error(f"{port} has shape {shapes}")


def _counterpart(reference: Binary, program: Program) -> Program:
    """A later stage puts the functions that it makes among the public ones, and keeps names."""
    named = (each for each in reference.programs if each.name == program.name)
    return next(named, None) or reference.program(program.index)
