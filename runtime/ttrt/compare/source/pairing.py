"""A binary and its source, with the same inputs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import torch

from ttrt.compare.rounding import Rounding, roundings_of
from ttrt.compare.source.alignment import Alignment
from ttrt.compare.source.arrangement import Arrangement, likeliest
from ttrt.compare.source.recording import Recording, Result
from ttrt.errors import Error, UnsupportedError, located
from ttrt.executor.hooks import Hook
from ttrt.executor.inputs import Input, Inputs, as_value, in_order
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.fields import without_activation
from ttrt.ir.ports import Port, input_ports, output_ports
from ttrt.ir.program import Binary
from ttrt.ir.types import squeezed
from ttrt.ops.binding import bind
from ttrt.stablehlo import xla
from ttrt.stablehlo.module import LABEL
from ttrt.stablehlo.placement import Placement, placements
from ttrt.stablehlo.program import Source, Type
from ttrt.stablehlo.trace import Trace
from ttrt.tensor.shards import Shard, joined, map_shards, spread
from ttrt.tensor.tensor import Tensor
from ttrt.tensor.torch_state import default_torch_state


class Pairing:
    def __init__(
        self,
        binary: Binary,
        inputs: Inputs,
        source: Source,
        program: int | str = 0,
        *,
        hooks: Sequence[Hook] = (),
        mesh: Mesh | None = None,
    ) -> None:
        self.binary, self.program, self.source = binary, binary.program(program), source
        self.mesh = mesh or open_mesh(self.program.mesh_shape)
        self._hooks = hooks
        self._recording: Recording | None = None
        engine = self.mesh.engine
        if engine.grid.transport.ranks > 1:
            raise UnsupportedError("a comparison with the source runs in one process, not torchrun")
        if engine.arithmetic.models_chip:
            raise UnsupportedError(
                "the chip's rounding would be taken for the compiler's errors; compare with the "
                "source in the default arithmetic"
            )
        updated = engine.plan(binary, program).body.updated
        ports = input_ports(self.program)
        with located(f"{source.name} is not the source of {binary.name}"):
            self._input_choices = self._choices(ports, source.inputs, source.input_placements)
            self._output_choices = self._choices(
                output_ports(self.program), source.outputs, source.output_placements
            )
        with located(binary.name), default_torch_state():
            given = enumerate(zip(in_order(inputs, ports), ports, strict=True))
            self._inputs = [self._kept(data, port, at in updated) for at, (data, port) in given]

    def _kept(self, data: Input, port: Port, is_written: bool) -> Tensor:
        """The input as a tensor that neither the caller nor the program can change."""
        if (
            isinstance(data, Tensor)
            and data.type == port.type
            and not (is_written or data.contents.borrowed)
        ):
            return data
        with located(port):
            value = as_value(data, port, self.mesh.engine.grid, set())
        return Tensor(port.type, map_shards(torch.clone, value), self.mesh.shape)

    def _choices(
        self, ports: Sequence[Port], types: Sequence[Type], stated: Sequence[Placement | None]
    ) -> list[list[Placement]]:
        """The placements that each input or output may have."""
        if len(ports) != len(types):
            role = ports[0].role if ports else "input"
            raise Error(f"it has {len(types)} {role}s, and the binary has {len(ports)}")
        return list(map(self._fitting, ports, types, stated))

    def _fitting(self, port: Port, type: Type, stated: Placement | None) -> list[Placement]:
        def fits(placement: Placement) -> bool:
            return squeezed(placement.local_shape(type.shape)) == squeezed(port.type.shape)

        if stated is not None and fits(stated):
            return [stated]
        if found := list(filter(fits, placements(type.shape, port.type.volume, self.mesh.shape))):
            return found
        raise Error(f"{port} is {type.text}, and in the binary {list(port.type.shape)}")

    @cached_property
    def roundings(self) -> list[Rounding]:
        """Of the binary's outputs."""
        return roundings_of(self.binary, self.program).outputs

    @cached_property
    def input_arrangements(self) -> list[Arrangement]:
        pairs = zip(self._input_choices, self._inputs, strict=True)
        return [
            Arrangement(next((x for x in choices if x.fits(self._shards(data))), choices[0]))
            if len(choices) > 1
            else Arrangement(choices[0])
            for choices, data in pairs
        ]

    @cached_property
    def output_arrangements(self) -> list[Arrangement]:
        """Where the source leaves an output's placement to the compiler, the values tell."""
        found = []
        sides = zip(
            self._output_choices, self.outputs, self.expected, self.source.outputs, strict=True
        )
        for choices, output, whole, type in sides:
            best = (
                likeliest(self._shards(output), [whole], type, self.mesh.shape)
                if choices[1:]
                else []
            )
            found.append(
                Arrangement(next((x.placement for x in best if x.placement in choices), choices[0]))
            )
        return found

    @cached_property
    def outputs(self) -> list[Tensor]:
        """The binary's."""
        return self.mesh.submit(self.binary, self._inputs, self.program.index, hooks=self._hooks)

    @cached_property
    def expected(self) -> list[Shard]:
        """The source's outputs, whole."""
        if self.source.whole is None or self._recording:
            return [value.data[0] for value in self.trace.outputs]
        with located(self.source.name):
            return xla.run(self.source.whole, self._source_inputs())

    def expected_with_less_rounding(self) -> list[Shard] | None:
        """None unless XLA can run the source in one piece."""
        with located(self.source.name):
            whole = self.source.whole
            return xla.run(whole, self._source_inputs(), rounds_less=True) if whole else None

    @property
    def is_recorded(self) -> bool:
        return self._recording is not None

    @cached_property
    def expected_shards(self) -> list[tuple[Shard, ...]]:
        sides = zip(self.output_arrangements, self.expected, self.outputs, strict=True)
        return [
            tuple(x.reshape(output.shape) for x in arrangement.placement.split(whole))
            for arrangement, whole, output in sides
        ]

    @property
    def recording(self) -> Recording:
        return self._recording or self.record()

    def record(self) -> Recording:
        """Run the binary, keeping every value. If it is the first run, it gives the outputs too."""
        recording = Recording()
        hooks = [*self._hooks, recording]
        self.outputs = self.mesh.submit(self.binary, self._inputs, self.program.index, hooks=hooks)
        self._recording = recording
        return recording

    @cached_property
    def is_labelled(self) -> bool:
        """Whether the binary has the locations that `ttrt compile` gives."""
        ops = (op for program in self.binary.programs for op in program.ops)
        return any(LABEL.search(op.location) for op in ops)

    @cached_property
    def trace(self) -> Trace:
        body = self.source.body(labelled=self.is_labelled)
        with located(self.source.name):
            return Trace(body, self._source_inputs(), math.prod(self.mesh.shape))

    @cached_property
    def alignment(self) -> Alignment:
        recording, trace = self.recording, self.trace
        with located(self.source.name), default_torch_state():
            inputs, outputs = self.input_arrangements, self.output_arrangements
            return Alignment(
                recording, trace, self.mesh.shape, inputs, outputs, self._without_activation
            )

    def _without_activation(self, result: Result) -> Result | None:
        """What a result would be without the activation that is fused into its op, if any is."""
        op, engine = result.op, self.mesh.engine
        if not op or (fields := without_activation(op.fields)) == op.fields:
            return None
        compute = bind(replace(op, fields=fields), engine.grid, engine.arithmetic_for(self.binary))
        values = compute(*(joined(each.shards) for each in result.operands))
        return replace(result, shards=spread(values[result.index], engine.grid.size))

    def _shards(self, tensor: Tensor) -> tuple[Shard, ...]:
        return spread(tensor.contents.value(), math.prod(self.mesh.shape))

    def _source_inputs(self) -> list[Shard]:
        sides = zip(self.input_arrangements, self._inputs, self.source.inputs, strict=True)
        return [
            arrangement.to_source(self._shards(data), type, whole=True)[0]
            for arrangement, data, type in sides
        ]
