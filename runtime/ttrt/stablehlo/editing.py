"""Smaller versions of a module of StableHLO or TTIR. What an edit does not touch stays as it is."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from ttrt.errors import Error
from ttrt.stablehlo import module as modules
from ttrt.stablehlo import shardy
from ttrt.stablehlo.dumped import as_dumped
from ttrt.stablehlo.rebuilding import exposed, rebuild

_SHAPE = re.compile(r"(?<=tensor<)(?:\d+x)+")
_ELEMENT = r"tensor<(?:\d+x)*+(\w+)>"
_CONVERSION = re.compile(rf"(?:convert|typecast).*? : \({_ELEMENT}.*\) -> {_ELEMENT}")
_SMALL_NUMBERS = 8  # Up to here, a number in an attribute is likelier an axis than a size.

# JAX's MLIR lacks the compiler's dialects, and so takes their ops only in the generic form.
_TO_GENERIC = {
    r"= ttir\.empty\(\) :": r'= "ttir.empty"() : () ->',
    r"ttcore\.load_cached\((@[\w.$]+), \[(.*?)\]\)": r'"ttcore.load_cached"(\2) <{callee = \1}>',
    r"(?m)^( *)(ttcore\.\w+_module) \{": r"\1module attributes {\2} {",
    r'(?m)^( *)(ttcore\.device @[^"\n]*>).*': r'\1"ttrt.line"() {text = "\2"} : () -> ()',
}
_FROM_GENERIC = {
    r'"ttir\.empty"\(\) : \(\) ->': r"ttir.empty() :",
    r"module attributes \{(ttcore\.\w+_module)\} \{(\n *)module": r"\1 {\2builtin.module",
    r'"ttrt\.line"\(\) \{text = "(.*?)"\}.*': lambda found: found[1].replace(r"\\", "\\"),
}


class Cut(NamedTuple):
    """Some ops of one block of the function. Blocks and ops are counted as `Draft.blocks` does."""

    block: int
    ops: Collection[int]
    on_one_device: bool = False
    """Whether to take them out of their manual computation."""


@dataclass(frozen=True)
class Draft:
    """A module, whose first public function is the one that is edited."""

    text: str

    @classmethod
    def of(cls, text: str, file: str) -> "Draft":
        """VHLO becomes StableHLO, and an op with no location gets its line in `file`."""
        with as_dumped(_generic(text), file) as module:
            return _printed(module)

    @cached_property
    def blocks(self) -> list[int]:
        """How many ops, other than constants, its body has, and each loop or the like in it."""
        with self._opened() as (_, function):
            return [len(_ops(block)) for block in _blocks(function)]

    @property
    def ops(self) -> int:
        return sum(self.blocks)

    @property
    def size(self) -> tuple[int, int]:
        return self.ops, sum(self.lengths)

    @cached_property
    def functions(self) -> list[str]:
        """The public ones."""
        with self._opened() as (_, function):
            return modules.roots(modules.functions(function.parent))

    def only(self, name: str, inlined: bool) -> "Draft":
        """One public function without the others."""
        with self._opened() as (module, function):
            root = modules.functions(function.parent)[name]
            if inlined:
                modules.inline_calls(root.parent, root=root)
            modules.drop_unused_functions(root.parent, root)
            return _printed(module)

    def cut(self, cut: Cut) -> "Draft":
        """What those ops read from others becomes an argument, and what they leave a result."""
        with self._opened() as (module, function):
            ops, arguments, results = _boundary(function, cut)
            rebuild(function, ops, arguments, results, on_one_device=cut.on_one_device)
            return _printed(module)

    def probe(self, cut: Cut) -> "Draft | None":
        """A module with the arguments of this one, that returns those of the cut one."""
        with self._opened() as (module, function):
            ops, wanted, _ = _boundary(function, cut)
            holder = ops[-1].parent
            if holder != function:
                if holder.name != shardy.MANUAL or holder.parent != function or cut.on_one_device:
                    return None
                wanted = exposed(holder, wanted)
            arguments = modules.values_of(function.regions[0].blocks[0].arguments)
            rebuild(function, modules.children(function)[:-1], arguments, wanted)
            return _printed(module)

    def bypassed(self, number: int, operand: int) -> "Draft":
        """With an op's users taking one of its operands instead. Ops count through all blocks."""
        with self._opened() as (module, function):
            for op in list(chain(*map(_ops, _blocks(function))))[number : number + 1]:
                modules.replace(op, list(op.operands)[operand : operand + 1])
            modules.drop_dead_ops(function)
            return _printed(module)

    def without_mesh(self) -> "Draft":
        with self._opened() as (module, function):
            for op in modules.children(function.parent):
                if op.name == "sdy.mesh":
                    op.erase()
            for _, attributes in modules.port_attributes(function):
                attributes.pop("sdy.sharding", None)
            for name in ("mhlo.num_partitions", "ttcore.meshes"):
                if name in function.parent.attributes:
                    del function.parent.attributes[name]
            return _printed(module)

    @property
    def lengths(self) -> list[int]:
        """Of the dimensions of its tensors, the longest first."""
        return sorted(_lengths(self.text), reverse=True)

    @property
    def composite_lengths(self) -> set[int]:
        """A decomposition may have constants that follow from these, as attention has its scale."""
        return _lengths("".join(re.findall(r"stablehlo\.composite.*", self.text)))

    @property
    def conversions(self) -> list[tuple[str, str]]:
        """The element types from and to which it converts."""
        return list(dict.fromkeys(_CONVERSION.findall(self.text)))

    def retyped(self, old: str, new: str) -> "Draft":
        return _checked(re.sub(rf"(?<=[x<]){old}(?=>)", new, self.text))

    def resized(self, length: int, shorter: int) -> "Draft":
        """With every dimension of that length shortened, in types and in attributes."""
        pattern = rf"(?:(?<=tensor<)|(?<=\dx)){length}(?=x)"
        if length > _SMALL_NUMBERS:
            pattern += rf"|(?<=[\[ :]){length}(?=[\], >:])"
        kept = r'^#loc.*|"[^"\n]*"(?::\d+:\d+)?'
        text = re.sub(
            f"(?m){kept}|({pattern})", lambda x: str(shorter) if x[1] else x[0], self.text
        )
        return _checked(text)

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        with modules.parsed(_generic(self.text)) as module:
            inner = (op for op in modules.descendants(module) if op.name == module.name)
            function = next(filter(None, map(_first_public, chain([module], inner))), None)
            if function is None:
                raise Error("it has no function with a body")
            yield module, function


def _checked(text: str) -> Draft:
    with modules.parsed(_generic(text)) as module:
        return _printed(module)


def _lengths(text: str) -> set[int]:
    return {int(n) for shape in _SHAPE.findall(text) for n in shape.split("x")[:-1]}


def _printed(module: Any) -> Draft:
    text = modules.verified_text(module)
    for pattern, custom in _FROM_GENERIC.items():
        text = re.sub(pattern, custom, text)  # type: ignore[call-overload]
    return Draft(text)


def _generic(text: str) -> str:
    for pattern, generic in _TO_GENERIC.items():
        text = re.sub(pattern, generic, text)
    return text


def _first_public(module: Any) -> Any:
    found = modules.functions(module)
    return next(map(found.get, modules.roots(found)), None)


def _blocks(function: Any) -> list[Any]:
    holders = [
        function,
        *(op for op in modules.descendants(function) if op.name in modules.CONTROL),
    ]
    return [region.blocks[0] for op in holders for region in op.regions]


def _ops(block: Any) -> list[Any]:
    *ops, _ = (op.operation for op in block.operations)
    return [op for op in ops if not _is_constant(op)]


def _is_constant(op: Any) -> bool:
    """Front ends write a scalar as a constant and a broadcast."""
    if op.name == "stablehlo.broadcast_in_dim":
        op = modules.producer(op.operands[0])
    return op is not None and op.name.endswith((".constant", ".empty", ".full"))


def _boundary(function: Any, cut: Cut) -> tuple[list[Any], list[Any], list[Any]]:
    """The ops with their constants, the values that they take, and those that they give."""
    block = _blocks(function)[cut.block]
    kept = [op for number, op in enumerate(_ops(block)) if number in cut.ops]
    needed, used = dict.fromkeys(kept), {}
    for op in (pending := list(kept)):
        for value in modules.used_values(op):
            used[value] = source = modules.producer(value)
            if source is not None and source not in needed and _is_constant(source):
                needed[source] = None
                pending.append(source)
    ops = [op for op in modules.descendants(function) if op in needed]
    own = modules.values_of(function.regions[0].blocks[0].arguments)
    outside = [value for value, source in used.items() if source not in needed]
    arguments = [value for value in own if value in used] + [x for x in outside if x not in own]
    returned = set(modules.values_of(list(block.operations)[-1].operands))
    results = []
    for op in kept:
        values = modules.values_of(op.results)
        live = [value for value in values if next(value.uses, None)] or values
        results += [value for value in live if value in returned or value not in used]
    return ops, arguments, results
