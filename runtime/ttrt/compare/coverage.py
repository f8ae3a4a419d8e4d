"""How much of a program an arithmetic computes as the chip does."""

from collections import Counter
from dataclasses import dataclass

from ttrt.arithmetic.base import Closeness
from ttrt.compare.wording import counted, wrapped
from ttrt.executor.mesh import Mesh, open_mesh
from ttrt.ir.program import Binary, Op
from ttrt.ir.specs import keeps_values, spec_of


@dataclass(frozen=True, repr=False)
class Coverage:
    """The ops that compute or convert. One in a loop, or in a function, counts once."""

    arithmetic: str
    exact: list[Op]
    """They give the chip's bits."""
    approximate: list[Op]
    """Their errors have the size and kind of the chip's."""
    unmodelled: list[Op]
    """They compute as in torch's arithmetic."""
    idle_overrides: list[str]
    """Those that choose no op with a compute config, and so change nothing."""

    def counts(self) -> dict[str, int]:
        groups = self.exact, self.approximate, self.unmodelled
        return {match.value: len(ops) for match, ops in zip(Closeness, groups, strict=True)}

    def lines(self) -> list[str]:
        counts = self.counts()
        text = ", ".join(f"{count:,} {match}" for match, count in counts.items())
        if names := Counter(op.name for op in self.unmodelled):
            text += f" ({', '.join(f'{count:,} {name}' for name, count in names.most_common())})"
        total = counted(sum(counts.values()), "computing op")
        return wrapped(f"arithmetic {self.arithmetic}, {total}: {text}")

    def __repr__(self) -> str:
        return "\n".join(self.lines())


def coverage(binary: Binary, program: int | str = 0, *, mesh: Mesh | None = None) -> Coverage:
    """Sort a program's ops by how close the mesh's arithmetic is to the chip's, without running."""
    arithmetic = (mesh or open_mesh(arithmetic="chip")).engine.arithmetic_for(binary)
    ops = computing_ops(binary, program)
    by_match: dict[Closeness, list[Op]] = {match: [] for match in Closeness}
    for op in ops:
        by_match[arithmetic.match(op)].append(op)
    exact, approximate, unmodelled = by_match.values()
    return Coverage(str(arithmetic), exact, approximate, unmodelled, arithmetic.idle_overrides(ops))


def computing_ops(binary: Binary, program: int | str) -> list[Op]:
    """Of the program and all that it calls, without those that only move values."""
    entry = binary.program(program)
    binary.require_supported(entry)
    return [op for each in binary.reachable(entry) for op in each.ops if _computes(op)]


def _computes(op: Op) -> bool:
    spec = spec_of(op)
    targets = (*op.results, *spec.written(op))
    if spec.steers or keeps_values(op) or not (targets and op.operands):
        return False
    if not spec.moves_data:
        return True
    indices = [op.fields.get(name) for name in spec.indexes]
    dtypes = {ref.dtype for ref in (*op.operands, *targets) if ref not in indices}
    # A block float is rounded again once its values have other neighbours.
    return len(dtypes) > 1 or any(dtype.is_block_float for dtype in dtypes)
