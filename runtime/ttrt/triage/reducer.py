"""Find how a module fails, and keep each smaller one that fails alike."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ttrt.errors import Error
from ttrt.files import PathLike, write_file
from ttrt.formats.loader import load
from ttrt.formats.mlir.dumps import Dump, placed
from ttrt.formats.tensors.files import write_tensors
from ttrt.formats.tensors.keys import numbered
from ttrt.stablehlo.binary import XlaFunction, binary_of
from ttrt.stablehlo.editing import Draft
from ttrt.stablehlo.program import Source
from ttrt.tensor.shards import Shard
from ttrt.triage.shrinking import Shrinking, Wholes
from ttrt.triage.symptoms import Command, Compiler, Symptom
from ttrt.triage.wholes import values_for, whole_inputs


@dataclass
class Reduction:
    """How far a module has been shrunk. Ops are counted without constants."""

    failure: str
    """How it fails, in words."""
    ops_before: int
    ops: int
    text: str
    tries: int = 0
    inputs: Path | None = None
    """The file with the inputs on which its results depart, if that is how it fails."""


def drafts(dumps: Sequence[Dump], file: str) -> Iterator[Draft]:
    """Each module, and then each of its functions but the first."""
    for dump in dumps:
        yield (draft := Draft.of(placed([dump]), file))
        yield from (draft.only(name, inlined=False) for name in draft.functions[1:])


@dataclass
class Reducer:
    judge: Command | Compiler
    output: Path
    inputs_output: Path
    seed: int
    on_try: Callable[[Reduction], None]

    def reduce(self, draft: Draft, files: Sequence[PathLike]) -> Reduction | None:
        wholes, first = None, self.judge.symptom(draft.text)
        if first is None and isinstance(self.judge, Compiler):
            wholes = self._inputs(draft, files)
            first = self.judge.symptom(draft.text, wholes)
        if first is None:
            return None
        found = Reduction(first.words, draft.ops, draft.ops, draft.text)
        must_load = _loads(draft)

        def fails(candidate: Draft, given: Wholes) -> bool:
            if must_load and not _loads(candidate):
                return False
            found.tries += 1
            if first.inputs is None:
                symptom = self.judge.symptom(candidate.text)
            else:
                symptom = self.judge.symptom(candidate.text, given or self._inputs(candidate))
            if is_same := first.matches(symptom):
                self._keep(found, candidate, symptom or first)
            self.on_try(found)
            return is_same

        self._keep(found, draft, first)
        self.on_try(found)
        Shrinking(draft, wholes, fails).run()
        return found

    def _inputs(self, draft: Draft, files: Sequence[PathLike] = ()) -> list[Shard]:
        source = Source(draft.text)
        binary = binary_of("the module", [source])
        wholes = whole_inputs(binary, binary.programs[0], files, self.seed)
        return XlaFunction(source).whole_inputs(values_for(binary.programs[0], wholes))

    def _keep(self, found: Reduction, draft: Draft, symptom: Symptom) -> None:
        if symptom.inputs is not None:
            found.inputs = self.inputs_output
            write_tensors(found.inputs, numbered("input", symptom.inputs))
        write_file(self.output, draft.text)
        found.failure, found.text, found.ops = symptom.words, draft.text, draft.ops


def _loads(draft: Draft) -> bool:
    """What is ill-formed may fail with the same words, as a collective with no mesh does."""
    with suppress(Error):
        return not load(draft.text.encode()).unsupported_ops()
    return False
