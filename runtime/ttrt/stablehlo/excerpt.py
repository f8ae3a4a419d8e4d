"""Some ops of a source, as a module of their own that the compiler can be given."""

from collections.abc import Collection, Sequence
from typing import Any

from ttrt.stablehlo import module as modules
from ttrt.stablehlo.on_cpu import is_hint
from ttrt.stablehlo.program import Source
from ttrt.stablehlo.rebuilding import rebuild


def excerpt(
    source: Source, roots: Sequence[int], others: Collection[int], *, labelled: bool
) -> str:
    """A module that returns the results of the ops `roots`, with those of `others` that they need.

    Ops are given by number. Whatever else they read becomes an argument.
    """
    with modules.parsed(source.text, source.name) as module:
        ops = modules.number_ops(module, label=labelled)
        numbers, arguments = _needed(ops, roots, others)
        results = [value for number in dict.fromkeys(roots) for value in ops[number].results]
        rebuild(
            modules.main_function(module), [ops[x] for x in sorted(numbers)], arguments, results
        )
        for op in modules.descendants(module):
            if modules.NUMBER in op.attributes:
                del op.attributes[modules.NUMBER]
        return str(module.get_asm(enable_debug_info=True))


def _needed(
    ops: Sequence[Any], roots: Sequence[int], others: Collection[int]
) -> tuple[set[int], list[Any]]:
    """The numbers of the ops to copy, and the values that those take from outside."""
    outside: dict[Any, None] = {}
    found, pending = set(roots), list(roots)
    for number in pending:
        for value in modules.used_values(ops[number]):
            owner = modules.producer(value)
            at = None if owner is None else owner.attributes[modules.NUMBER].value
            if at is None or not (at in others or is_hint(owner) or not owner.operands):
                outside[value] = None
            elif at not in found:
                found.add(at)
                pending.append(at)
    return found, list(outside)
