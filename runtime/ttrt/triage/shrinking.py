"""The search for a smaller module that still fails."""

from collections.abc import Callable

from ttrt.errors import Error
from ttrt.stablehlo import xla
from ttrt.stablehlo.editing import Cut, Draft
from ttrt.stablehlo.program import Source
from ttrt.tensor.shards import Shard

Wholes = list[Shard] | None
"""A module's inputs. None if the failure needs none, or if they are to be generated."""

_OPERANDS_TRIED = 3


class Shrinking:
    """`fails` is asked of each edit, and one for which it is true is kept."""

    def __init__(
        self, draft: Draft, wholes: Wholes, fails: Callable[[Draft, Wholes], bool]
    ) -> None:
        self._draft, self._wholes, self._fails = draft, wholes, fails
        self._refused: set[int] = set()

    def run(self) -> None:
        self._isolate_function()
        before = None
        while before is None or self._draft.size < before:
            before = self._draft.size
            self._drop_ops(0)
            self._enter_blocks()
            self._merge_types()
            self._bypass_ops()
            self._keeps(self._draft.without_mesh)
            self._shorten()

    def _keeps(
        self,
        edit: Callable[..., Draft],
        *arguments: object,
        inputs: Callable[[Draft], Wholes] | None = None,
    ) -> bool:
        """An edit may well give a module that is not valid, or that cannot run."""
        try:
            draft = edit(*arguments)
            if draft == self._draft:
                return True
            if hash(draft) in self._refused:
                return False
            self._refused.add(hash(draft))
            wholes = inputs(draft) if inputs and self._wholes is not None else self._wholes
            if not self._fails(draft, wholes):
                return False
        except Error:
            return False
        self._draft, self._wholes = draft, wholes
        return True

    def _isolate_function(self) -> None:
        first, *others = self._draft.functions
        for name in (first, *(others if self._wholes is None else ())):
            if any(self._keeps(self._draft.only, name, inlined) for inlined in (True, False)):
                return

    def _cuts(self, cut: Cut) -> bool:
        """A value that becomes an argument keeps the contents that it had."""

        def inputs(_: Draft) -> Wholes:
            probe = self._draft.probe(cut)
            return xla.run(Source(probe.text).whole, self._wholes or []) if probe else None

        return bool(cut.ops) and self._keeps(self._draft.cut, cut, inputs=inputs)

    def _drop_ops(self, block: int) -> None:
        """Halves first, and at last single ops. Later ones go first, since nothing needs them."""
        length = self._draft.blocks[block]
        while length > 1:
            length = (length + 1) // 2
            for start in reversed(range(0, self._draft.blocks[block], length)):
                ops = range(self._draft.blocks[block])
                self._cuts(Cut(block, {*ops[:start], *ops[start + length :]}))

    def _enter_blocks(self) -> None:
        """Make the body of a loop, a branch or a manual computation the whole function."""
        for block, count in list(enumerate(self._draft.blocks))[1:]:
            if self._cuts(Cut(block, range(count), on_one_device=True)):
                return
            if self._cuts(Cut(block, range(count))) and len(self._draft.blocks) > 1:
                self._drop_ops(1)
                return

    def _merge_types(self) -> None:
        """So that a conversion can be bypassed. Results would then depart for other reasons."""
        for pair in self._draft.conversions if self._wholes is None else ():
            any(self._keeps(self._draft.retyped, *each) for each in (pair[::-1], pair))

    def _bypass_ops(self) -> None:
        for op in reversed(range(self._draft.ops)):
            any(
                self._keeps(self._draft.bypassed, op, operand) for operand in range(_OPERANDS_TRIED)
            )
        self._cuts(Cut(0, range(self._draft.blocks[0])))  # Arguments may be unused now.

    def _shorten(self) -> None:
        def corners(draft: Draft) -> Wholes:
            pairs = zip(self._wholes or [], Source(draft.text).inputs, strict=True)
            return [whole[tuple(map(slice, type.shape))].contiguous() for whole, type in pairs]

        fixed = self._draft.composite_lengths if self._wholes is not None else ()
        for length in (each for each in self._draft.lengths if each not in fixed):
            shorter = (1 << power for power in range((length - 1).bit_length()))
            any(self._keeps(self._draft.resized, length, to, inputs=corners) for to in shorter)
