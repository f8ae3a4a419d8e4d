"""A StableHLO module as blocks of steps, each of which XLA can run by itself."""

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
from jax.extend.mlir import ir

from ttrt.errors import UnsupportedError, abridged, located
from ttrt.files import PathLike
from ttrt.formats.loader import read_dumps
from ttrt.formats.mlir.dumps import Dump, choose
from ttrt.formats.mlir.stages import STABLEHLO, VHLO
from ttrt.ir.types import Shape
from ttrt.stablehlo import module as modules
from ttrt.stablehlo.dumped import MARK, Entry, entries, entries_of
from ttrt.stablehlo.needs import Need, needs_of
from ttrt.stablehlo.on_cpu import COLLECTIVE, for_cpu, in_one_piece, is_hint
from ttrt.stablehlo.placement import Placement
from ttrt.stablehlo.shardy import manual_axes, mesh_axes, mesh_shape, placements_in

_ELEMENTS = {
    **{f"i{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    "bf16": torch.bfloat16,
    "i1": torch.bool,
    "complex<f32>": torch.complex64,
    "complex<f64>": torch.complex128,
}
_TENSOR = re.compile(r"tensor<((?:\d+x)*)([\w<>]+)>")
# What only concerns other devices. A collective without its channel runs across replicas.
_DISTRIBUTION = ("sdy.sharding", "channel_handle", "use_global_device_ids")


class Type(NamedTuple):
    shape: Shape
    dtype: torch.dtype
    text: str


@dataclass(eq=False)
class SourceStep:
    """One op. Values are known by number."""

    name: str
    location: str
    number: int
    """Its place in the module. The ops of a composite all have the composite's."""
    operands: list[int]
    results: list[int]
    types: list[Type]
    """Of the results."""
    function: str = ""
    """A function `main` that does just this op. Control flow has `blocks` instead."""
    blocks: list["SourceBlock"] = field(default_factory=list)
    placements: list[Placement] = field(default_factory=list)
    """For a manual computation, of its operands and then of its results."""
    composite: str = ""
    """The name of the composite that it is a part of."""

    @property
    def title(self) -> str:
        return self.composite or self.name

    @property
    def is_collective(self) -> bool:
        return bool(COLLECTIVE.fullmatch(self.name))


class SourceBlock(NamedTuple):
    arguments: list[int]
    types: list[Type]
    steps: list[SourceStep]
    returned: list[int]


class Source:
    """One function of StableHLO or VHLO, with all that it calls. Of several, main is taken."""

    def __init__(self, text: str | Entry, name: str = "the source") -> None:
        self.name = name
        self._bodies: dict[bool, SourceBlock] = {}
        with located(name) if isinstance(text, str) else nullcontext():
            self.function, self.text = entries(text, name)[0] if isinstance(text, str) else text
            """Its name in the file, and the module in which it is main."""
            with modules.parsed(self.text, name) as module:
                self._read_signature(module)

    def _read_signature(self, module: Any) -> None:
        main = modules.main_function(module)
        self.meshes = mesh_axes(module)
        self.mesh_shape = max(map(mesh_shape, self.meshes.values()), key=math.prod, default=(1, 1))
        self.devices = math.prod(self.mesh_shape)
        ports, count = list(modules.port_attributes(main)), len(main.regions[0].blocks[0].arguments)
        types = [_type(type) for type, _ in ports]
        stated = [
            next(iter(placements_in(str(attributes.get("sdy.sharding")), self.meshes)), None)
            for _, attributes in ports
        ]
        self.inputs, self.outputs = types[:count], types[count:]
        self.input_placements, self.output_placements = stated[:count], stated[count:]
        """None where the source leaves it to the compiler."""
        marks = list(map(_marks, main.regions[0].blocks[0].arguments))
        names = [mark.get("ttir.name") for mark in marks]
        uses = Counter(names)
        self.input_names = tuple(name if name and uses[name] == 1 else None for name in names)
        self.input_kinds = tuple(mark.get("ttcore.argument_type") for mark in marks)
        returned = map(modules.producer, modules.children(main)[-1].operands)
        self.is_stub = bool(self.inputs and self.outputs) and all(map(_is_zeros, returned))
        """Whether it takes arguments, and only returns constant zeros."""

    @classmethod
    def all_in(cls, dumps: Sequence[Dump], name: str) -> list["Source"]:
        return [cls(entry, name) for entry in entries_of(dumps, name)]

    @classmethod
    def read(cls, path: PathLike, program: int = 0) -> "Source":
        """From a file or a log. Of several functions, the one for that program of a binary."""
        dumps, name = read_dumps(path), os.fspath(path)
        with located(name):
            found = entries_of(choose(dumps, None, (VHLO, STABLEHLO)), name)
            return cls(found[program if program < len(found) else 0], name)

    @property
    def whole(self) -> str:
        """The module as XLA runs it in one piece."""
        return self._in_one_piece[0]

    @property
    def needs(self) -> list[Need]:
        return self._in_one_piece[1]

    @cached_property
    def _in_one_piece(self) -> tuple[str, list[Need]]:
        with modules.parsed(self.text, self.name) as module:
            needs = needs_of(for_cpu(module))
            return in_one_piece(module), needs

    def body(self, *, labelled: bool) -> SourceBlock:
        """With `labelled`, ops have the locations that `ttrt compile` gives them."""
        if labelled not in self._bodies:
            with located(self.name), modules.parsed(self.text, self.name) as module:
                ops = enumerate(modules.number_ops(module, label=labelled))
                composites = {number: name for number, op in ops if (name := _composite(op))}
                block = for_cpu(module).regions[0].blocks[0]
                self._bodies[labelled] = _Reader(self.meshes, composites).block(block)
        return self._bodies[labelled]


def _composite(op: Any) -> str:
    is_composite = op.name == "stablehlo.composite"
    return op.attributes["name"].value if is_composite else modules.target_of(op)


def _is_zeros(op: Any) -> bool:
    return bool(re.match(r"dense<(0|0\.0+e\+00|false)>", str(modules.constant_of(op))))


def _marks(argument: Any) -> dict[str, str]:
    """An argument's name and kind. PyTorch/XLA reshapes a weight before it marks it."""
    users = [use.owner.operation for use in argument.uses]
    for op in users:
        if modules.target_of(op) == MARK and "mhlo.frontend_attributes" in op.attributes:
            stated = op.attributes["mhlo.frontend_attributes"]
            return {each.name: str(getattr(each.attr, "value", "")) for each in stated}
        if op.name == "stablehlo.reshape" or is_hint(op):
            users += [use.owner.operation for result in op.results for use in result.uses]
    return {}


def _type(type: Any) -> Type:
    found = _TENSOR.fullmatch(str(type))
    if not found or found[2] not in _ELEMENTS:
        raise UnsupportedError(f"ttrt has no tensors of type {abridged(str(type), 80)}")
    return Type(tuple(map(int, found[1].split("x")[:-1])), _ELEMENTS[found[2]], found[0])


class _Reader:
    def __init__(self, meshes: dict[str, dict[str, int]], composites: dict[int, str]) -> None:
        self._meshes, self._composites = meshes, composites
        self._numbers: dict[Any, int] = {}
        self._scratch = ir.Module.create()

    def block(self, block: Any) -> SourceBlock:
        arguments = self._define(block.arguments)
        *ops, returning = (each.operation for each in block.operations)
        steps = [self._step(op) for op in ops]
        types = [_type(each.type) for each in block.arguments]
        return SourceBlock(arguments, types, steps, self._define(returning.operands))

    def _define(self, values: Sequence[Any]) -> list[int]:
        return [self._numbers.setdefault(ir.Value(each), len(self._numbers)) for each in values]

    def _step(self, op: Any) -> SourceStep:
        # A reduction's body may use values from outside it.
        users = [op] if op.name in modules.CONTROL else [op, *modules.descendants(op)]
        used: list[Any] = [ir.Value(value) for user in users for value in user.operands]
        operands = [value for value in used if value in self._numbers]
        types = [_type(each.type) for each in op.results]
        number = op.attributes[modules.NUMBER].value
        step = SourceStep(op.name, str(op.location), number, self._define(operands), [], types)
        step.composite = self._composites.get(number, "")
        if op.name not in modules.CONTROL:
            step.function = self._function(op, operands)
        else:
            step.blocks = [self.block(region.blocks[0]) for region in op.regions]
        if op.name == "sdy.manual_computation":
            sides = f"{op.attributes['in_shardings']} {op.attributes['out_shardings']}"
            step.placements = placements_in(sides, self._meshes, manual_axes(op))
        step.results = self._define(op.results)
        return step

    def _function(self, op: Any, operands: list[Any]) -> str:
        types = [value.type for value in operands]
        signature = ir.FunctionType.get(types, [result.type for result in op.results])
        attributes = {
            "sym_name": ir.StringAttr.get("main"),
            "function_type": ir.TypeAttr.get(signature),
        }
        with ir.InsertionPoint(self._scratch.body):
            function = ir.Operation.create("func.func", attributes=attributes, regions=1)
        block = function.regions[0].blocks.append(*types)
        with ir.InsertionPoint(block) as end:
            copy = op.clone(ip=end).operation
            ir.Operation.create("func.return", operands=list(copy.results))
        arguments = iter(block.arguments)
        for user in itertools.chain([copy], modules.descendants(copy)):
            for at, value in enumerate(list(user.operands)):
                if ir.Value(value) in self._numbers:
                    user.operands[at] = next(arguments)
            del user.attributes[modules.NUMBER]
        for name in _DISTRIBUTION:
            if name in copy.attributes:
                del copy.attributes[name]
        text = str(function.get_asm(use_local_scope=True))
        function.erase()
        return text.replace("stablehlo.partition_id", "stablehlo.replica_id")
