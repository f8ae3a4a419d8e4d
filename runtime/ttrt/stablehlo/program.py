"""A StableHLO module as blocks of steps, each of which XLA can run by itself."""

import itertools
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from jax.extend.mlir import ir

from ttrt.errors import UnsupportedError, located
from ttrt.files import PathLike
from ttrt.ir.types import Shape
from ttrt.stablehlo import module as modules
from ttrt.stablehlo.placement import Placement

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
_HINTS = ("sdy.sharding_constraint", "sdy.reshard", "stablehlo.optimization_barrier")
_HINTING_CALLS = (
    "Sharding",
    "tt.mark_argument",
    "tt.sharding_constraint",
    "tt.weight_dtype_override",
)
_CONTROL = ("stablehlo.while", "stablehlo.case", "stablehlo.if", "sdy.manual_computation")
_COLLECTIVE = re.compile(
    r"stablehlo\.(all_\w+|reduce_scatter|collective_\w+|(partition|replica)_id)"
)
# What only concerns other devices. A collective without its channel runs across replicas.
_DISTRIBUTION = ("sdy.sharding", "mhlo.sharding", "channel_handle", "use_global_device_ids")
_SHARDING = re.compile(r"<(@\w+|mesh<.*?>), \[(.*?)\]")


class Type(NamedTuple):
    shape: Shape
    dtype: torch.dtype
    text: str


@dataclass(eq=False)
class Step:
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
    blocks: list["Block"] = field(default_factory=list)
    placements: list[Placement] = field(default_factory=list)
    """For a manual computation, of its operands and then of its results."""
    composite: str = ""
    """The name of the composite that it is a part of."""

    @property
    def title(self) -> str:
        return self.composite or self.name

    @property
    def is_collective(self) -> bool:
        return bool(_COLLECTIVE.fullmatch(self.name))


class Block(NamedTuple):
    arguments: list[int]
    types: list[Type]
    steps: list[Step]
    returned: list[int]


class Source:
    """StableHLO that a binary was compiled from."""

    def __init__(self, text: str, name: str = "the source") -> None:
        self.name, self.text = name, text
        with located(name), modules.parsed(text, name) as module:
            modules.number_ops(module, label=False)
            main = _prepared(module)
            self.meshes = mesh_axes(module)
            devices = max(map(math.prod, (m.values() for m in self.meshes.values())), default=1)
            signature = main.attributes["function_type"].value
            self.inputs = [_type(each) for each in signature.inputs]
            self.outputs = [_type(each) for each in signature.results]
            self.input_placements = self._stated(main, "arg_attrs", len(self.inputs))
            self.output_placements = self._stated(main, "res_attrs", len(self.outputs))
            """None where the source leaves it to the compiler."""
            ops = list(modules.descendants(main))
            alone = devices == 1 and not any(op.name == "sdy.manual_computation" for op in ops)
            modules.drop_unused_functions(module)
            self.whole = module.get_asm() if alone and "mhlo.sharding" not in text else None
            """The module, if XLA can run it in one piece on one device."""

    @classmethod
    def read(cls, path: PathLike) -> "Source":
        return cls(modules.read_text(path), os.fspath(Path(path)))

    @cached_property
    def is_float32(self) -> bool:
        """Whether it computes in no narrower float."""
        return not re.search(r"[<x]b?f16>", self.text)

    def body(self, *, labelled: bool) -> Block:
        """With `labelled`, ops have the locations that `ttrt compile` gives them."""
        with located(self.name), modules.parsed(self.text, self.name) as module:
            composites = {
                number: op.attributes["name"].value
                for number, op in enumerate(modules.number_ops(module, label=labelled))
                if op.name == "stablehlo.composite"
            }
            return _Reader(self.meshes, composites).block(_prepared(module).regions[0].blocks[0])

    def _stated(self, main: Any, side: str, count: int) -> list[Placement | None]:
        if side not in main.attributes:
            return [None] * count
        found = (_placements(str(each), self.meshes) for each in main.attributes[side])
        return [next(iter(each), None) for each in found]


def _prepared(module: Any) -> Any:
    """The main function, with no calls and none of the ops that only advise the compiler."""
    modules.inline_calls(module, composites=True)
    main = modules.main_function(module)
    for op in list(modules.descendants(main)):
        target = _target(op)
        if is_hint(op):
            for result, operand in zip(op.results, op.operands, strict=True):
                result.replace_all_uses_with(operand)
            op.erase()
        elif target and not target.startswith("mhlo."):
            place = modules.origin_of(str(op.location)).place
            raise UnsupportedError(f"{place}the custom call {target} has no meaning on the CPU")
    return main


def in_float64(function: str) -> str:
    """A step's function, with every float type widened."""
    return re.sub(r"(?<=[<x])(bf16|f16|f32)>", "f64>", function)


def _target(op: Any) -> str:
    return op.attributes["call_target_name"].value if op.name == "stablehlo.custom_call" else ""


def is_hint(op: Any) -> bool:
    """Whether it gives back its operands, and only advises the compiler."""
    return op.name in _HINTS or _target(op) in _HINTING_CALLS


def _type(type: Any) -> Type:
    found = _TENSOR.fullmatch(str(type))
    if not found or found[2] not in _ELEMENTS:
        raise UnsupportedError(f"values of type {type} cannot be compared")
    return Type(tuple(map(int, found[1].split("x")[:-1])), _ELEMENTS[found[2]], found[0])


def _axes(mesh: str) -> dict[str, int]:
    return {name: int(size) for name, size in re.findall(r'"([^"]*)"=(\d+)', mesh)}


def mesh_axes(module: Any) -> dict[str, dict[str, int]]:
    meshes = (op.attributes for op in modules.children(module) if op.name == "sdy.mesh")
    return {f"@{each['sym_name'].value}": _axes(str(each["mesh"])) for each in meshes}


def _placements(
    shardings: str, meshes: dict[str, dict[str, int]], only: Sequence[str] | None = None
) -> list[Placement]:
    """Of each sharding in the text of a Shardy attribute, counting all axes or `only` some."""
    found = []
    for mesh_name, dims in _SHARDING.findall(shardings):
        mesh = meshes.get(mesh_name) or _axes(mesh_name)
        named = [re.findall(r'"([^"]*)"', dim) for dim in re.findall(r"\{(.*?)\}", dims)]
        axes = [
            [list(mesh).index(n) for n in names if only is None or n in only] for names in named
        ]
        found.append(Placement.over(list(mesh.values()), axes))
    return found


class _Reader:
    def __init__(self, meshes: dict[str, dict[str, int]], composites: dict[int, str]) -> None:
        self._meshes, self._composites = meshes, composites
        self._numbers: dict[Any, int] = {}
        self._scratch = ir.Module.create()

    def block(self, block: Any) -> Block:
        arguments = self._define(block.arguments)
        *ops, returning = (each.operation for each in block.operations)
        steps = [self._step(op) for op in ops]
        types = [_type(each.type) for each in block.arguments]
        return Block(arguments, types, steps, self._define(returning.operands))

    def _define(self, values: Sequence[Any]) -> list[int]:
        return [self._numbers.setdefault(ir.Value(each), len(self._numbers)) for each in values]

    def _step(self, op: Any) -> Step:
        # A reduction's body may use values from outside it.
        users = [op] if op.name in _CONTROL else [op, *modules.descendants(op)]
        used: list[Any] = [ir.Value(value) for user in users for value in user.operands]
        operands = [value for value in used if value in self._numbers]
        types = [_type(each.type) for each in op.results]
        number = op.attributes[modules.NUMBER].value
        step = Step(op.name, str(op.location), number, self._define(operands), [], types)
        step.composite = self._composites.get(number, "")
        if op.name not in _CONTROL:
            step.function = self._function(op, operands)
        else:
            step.blocks = [self.block(region.blocks[0]) for region in op.regions]
        if op.name == "sdy.manual_computation":
            manual = re.findall(r'"([^"]*)"', str(op.attributes["manual_axes"]))
            sides = f"{op.attributes['in_shardings']} {op.attributes['out_shardings']}"
            step.placements = _placements(sides, self._meshes, manual)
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
