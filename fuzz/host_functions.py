"""Mutate the host functions that a real compiler made."""

import lzma
import re
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch

import ttrt
from ttrt.executor.host.call import call_guarded
from ttrt.executor.host.llvm.linker import Linked
from ttrt.executor.host.llvm.sandbox import OPTIMIZED_ELEMENTS, Sandbox
from ttrt.executor.host.support import host_calls
from ttrt.formats.mlir.parser import parse_module
from ttrt.ir.program import Op
from ttrt.tensor.casts import CARRIERS

RECORDED = Path(__file__).parent.parent / "tests" / "data" / "host"
STEPS = 200_000
_LONGEST_SEED = 40_000
_EDGES = (0, 1, -1, 2, 3, 7, 63, 64, 65, 1000, 2**31 - 1, -(2**31), 2**44, 2**62, 2**63 - 1)
_FAMILIES = (
    "add|sub|mul|and|or|xor|shl|lshr|ashr|sdiv|udiv|srem|urem",
    "fadd|fsub|fmul|fdiv|frem",
    "eq|ne|slt|sle|sgt|sge|ult|ule|ugt|uge",
    "i1|i8|i16|i32|i64|f32|f64|bf16",
    "zero|undef|poison",
    "fptosi|fptoui|sitofp|uitofp|trunc|zext|sext|bitcast",
)
_KINDS = (r"%\w+", r"\^bb\d+", r"(?<=@)\w+", r"(?<=ttir\.)\w+", r"tensor<[^>]*>", r"true|false")


class Seed(NamedTuple):
    """A host function with all that it names, and an op that calls it."""

    text: str
    call: Op


def seeds() -> list[Seed]:
    found = (seed for path in sorted(RECORDED.glob("*.mlir.xz")) for seed in _seeds_in(path))
    return [seed for seed in found if len(seed.text) < _LONGEST_SEED]


def _seeds_in(path: Path) -> Iterator[Seed]:
    binary = ttrt.load(lzma.decompress(path.read_bytes()))
    symbols = parse_module(binary.source).host_symbols
    calls = {op["func_name"]: op for p in binary.programs for op in p.ops if op.name == "cpu"}
    for helper, call in calls.items():
        names = {helper, *re.findall(r"@(\w+)", symbols[helper.removesuffix("_helper")].text)}
        text = "\n".join(symbols[name].text for name in sorted(names & symbols.keys()))
        yield Seed(re.sub(r" loc\((?:[^()]|\([^()]*\))*\)", "", text), call)


def mutate(seed: Seed, random: Random) -> Seed:
    text = seed.text
    for _ in range(random.choice((1, 1, 2, 4))):
        (change,) = random.choices((_constant, _number, _word, _name, _line), (4, 2, 2, 3, 1))
        text = change(text, random)
    return seed._replace(text=text)


def _replace(text: str, pattern: str, new: object, random: Random) -> str:
    if found := list(re.finditer(pattern, text)):
        start, end = random.choice(found).span()
        return f"{text[:start]}{new}{text[end:]}"
    return text


def _constant(text: str, random: Random) -> str:
    """These keep the code valid, and move its sizes, strides and bounds."""
    return _replace(text, r"-?\d+(?= : (?:index|s?i\d+))", random.choice(_EDGES), random)


def _number(text: str, random: Random) -> str:
    return _replace(text, r"(?<![\w%.])\d+", random.choice(_EDGES), random)


def _word(text: str, random: Random) -> str:
    family = random.choice(_FAMILIES)
    return _replace(text, rf"(?<![a-w])(?:{family})\b", random.choice(family.split("|")), random)


def _name(text: str, random: Random) -> str:
    kind = random.choice(_KINDS)
    return _replace(text, kind, random.choice(re.findall(kind, text) or [""]), random)


def _line(text: str, random: Random) -> str:
    """Drop a line, move it or repeat it."""
    lines = text.split("\n")
    line = lines.pop(random.randrange(len(lines)))
    for _ in range(random.randrange(3)):
        lines.insert(random.randrange(len(lines) + 1), line)
    return "\n".join(lines)


def outcome(seed: Seed) -> str:
    """How far the function gets. Any exception from here is a finding."""
    try:
        binary = _binary(seed)
    except ttrt.Error:
        return "refused"
    (call,) = host_calls(binary)
    if call.code is None:
        return "refused"
    inputs = [
        (torch.arange(ref.type.volume) % 7 - 2).to(CARRIERS[ref.dtype]).reshape(ref.shape)
        for ref in call.op.operands
    ]
    if isinstance(call.code, Linked):
        # Undefined behaviour, or a read of foreign memory, would set the two apart.
        plain, optimized = (
            _result(Sandbox(call.code, n), call.op, inputs) for n in (0, OPTIMIZED_ELEMENTS)
        )
        assert plain == optimized
        return "stopped" if isinstance(plain, str) else "ran"
    try:
        ttrt.open_mesh().submit(binary, inputs)
    except ttrt.Error:
        return "stopped"
    return "ran"


def _binary(seed: Seed) -> ttrt.Binary:
    b = ttrt.Builder()
    b.source = f"module {{ ttcore.cpu_module {{ builtin.module {{\n{seed.text}\n}} }} }}"
    refs = [b.input(ref.shape, ref.dtype, "row_major", "host") for ref in seed.call.operands]
    types = [ref.type for ref in seed.call.results]
    b.output(*b.add("cpu", *refs, func_name=seed.call["func_name"], out=types))
    return b.build()


def _result(sandbox: Sandbox, op: Op, inputs: list[torch.Tensor]) -> str | list[str]:
    """The error, or the values as text, in which all NaNs are alike."""
    try:
        return [repr(shard.tolist()) for shard in call_guarded(sandbox, op, *inputs)]
    except ttrt.Error as error:
        return str(error)
