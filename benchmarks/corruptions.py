"""Faults of the kinds that compilers and runtimes have, planted in a run of a real model."""

import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch

import ttrt
from ttrt.executor.hooks import OpEvent
from ttrt.ir.program import Binary, Op

Values = torch.Tensor

_PRODUCTS = ("matmul", "linear", "conv2d")
_ACTIVATIONS = ("gelu", "relu", "silu", "tanh")


class Corrupted(NamedTuple):
    kind: str
    output: Values


def _rows(values: Values) -> Values:
    return values.reshape(-1, values.shape[-1]).clone()


def _zeroed_tile(values: Values, *_: Values) -> Values:
    rows = _rows(values)
    rows[:32, -32:] = 0
    return rows.view(values.shape)


def _shifted_rows(values: Values, *_: Values) -> Values:
    return _rows(values).roll(1, 0).view(values.shape)


def _swapped_faces(values: Values, *_: Values) -> Values:
    rows = _rows(values)
    rows[:, :32] = rows[:, :32].roll(16, 1)
    return rows.view(values.shape)


def _narrower(values: Values, *_: Values) -> Values:
    if values.dtype is torch.float32:
        return values.bfloat16()
    return ttrt.Tensor.from_torch(values).to_layout("tile").typecast("bfloat4_b").to_torch()


def _one_operand(values: Values, *operands: Values) -> Values:
    return next(operand for operand in operands if operand.shape == values.shape)


IN_ONE_OP: dict[str, tuple[tuple[str, ...], Callable[..., Values]]] = {
    "an addend is lost": (("add",), _one_operand),
    "an activation is skipped": (_ACTIVATIONS, _one_operand),
    "softmax is over the wrong axis": (("softmax",), lambda _, scores: scores.softmax(-2)),
    "attention is not scaled": (("softmax",), lambda _, scores: (scores * 8).softmax(-1)),
    "a product is halved": (_PRODUCTS, lambda values, *_: values / 2),
    "a product has a tile of zeros": (_PRODUCTS, _zeroed_tile),
    "a product's rows are off by one": (_PRODUCTS, _shifted_rows),
    "a product has two faces swapped": (_PRODUCTS, _swapped_faces),
}
"""The ops that each can strike, and the wrong result, from the right one and the operands."""


class Fault(ttrt.Hook):
    def __init__(self, ops: list[Op], spoil: Callable[..., Values]) -> None:
        self.ops, self._spoil = ops, spoil

    def after_op(self, event: OpEvent) -> None:
        if event.op in self.ops:
            values = (tensor.to_torch() for tensor in (event.results[0], *event.operands))
            event.replace_result(self._spoil(*values))


def faults(binary: Binary, chance: random.Random) -> Iterator[tuple[str, Fault]]:
    """Each in an op that `chance` picks, among those that work on a float activation."""
    ops = [op for op in binary.programs[0].ops if op.results and op.results[0].dtype.is_float]
    ops = [op for op in ops if op.results[0].type.volume >= 2048]
    for kind, (names, spoil) in IN_ONE_OP.items():
        whole = (op for op in ops if op.name in names)
        if spoil is _one_operand:
            whole = (
                op for op in whole if {*(r.shape for r in op.operands)} == {op.results[0].shape}
            )
        if victims := list(whole):
            yield kind, Fault([chance.choice(victims)], spoil)
    products = [op for op in ops if op.name in _PRODUCTS]
    yield "products are kept in too narrow a type", Fault(products, _narrower)


def wrong_inputs(
    binary: Binary, inputs: list[Values], chance: random.Random
) -> Iterator[tuple[str, list[Values]]]:
    names = [name or "" for name in binary.programs[0].input_names]
    weights = [at for at, name in enumerate(names) if name.endswith(".weight")]

    def changed(changes: dict[int, Values]) -> list[Values]:
        return [changes.get(at, value) for at, value in enumerate(inputs)]

    matrices = [at for at in weights if inputs[at].dim() > 1]
    twins = [
        (a, b) for a in matrices for b in matrices if a < b and inputs[a].shape == inputs[b].shape
    ]
    first, second = chance.choice(twins)
    yield "two weights are swapped", changed({first: inputs[second], second: inputs[first]})
    at = chance.choice([at for at in matrices if len(inputs[at]) == inputs[at].shape[1]])
    yield "a weight is transposed", changed({at: inputs[at].transpose(0, 1).contiguous()})
    at = chance.choice([at for at in weights if inputs[at].dim() == 1])
    yield "a norm's weight is ignored", changed({at: torch.ones_like(inputs[at])})
    if "attention_mask" in names:
        at = names.index("attention_mask")
        yield "the padding mask is ignored", changed({at: torch.ones_like(inputs[at])})


def wrong_outputs(output: Values, chance: random.Random) -> Iterator[tuple[str, Values]]:
    """Masks stay as they are."""
    rows = _rows(output).float()
    kept = rows.abs() < 1e8
    mean = (rows * kept).sum(1, keepdim=True) / kept.sum(1, keepdim=True)
    stale, row = rows.clone(), chance.randrange(len(rows))
    stale[row] = rows[row - 1] if len(rows) > 1 else 0
    for kind, wrong in (
        ("the output is 45% too small", rows * 0.55),
        ("the output's spread has shrunk by 30%", mean + 0.7 * (rows - mean)),
        ("one row of the output is stale", stale),
    ):
        yield kind, wrong.where(kept, rows).to(output.dtype).view(output.shape)


def corrupted(binary: Binary, inputs: list[Values], seed: str) -> Iterator[Corrupted]:
    """Those that change the output at all."""
    chance = random.Random(seed)
    with ttrt.open_mesh() as mesh:

        def run(given: list[Values], *hooks: Fault) -> Values:
            return mesh.submit(binary, given, hooks=hooks)[0].to_torch()

        healthy = run(inputs)
        found = [Corrupted(kind, run(inputs, hook)) for kind, hook in faults(binary, chance)]
        found += [
            Corrupted(kind, run(given)) for kind, given in wrong_inputs(binary, inputs, chance)
        ]
    found += [Corrupted(*each) for each in wrong_outputs(healthy, chance)]
    return (each for each in found if not torch.equal(each.output, healthy))
