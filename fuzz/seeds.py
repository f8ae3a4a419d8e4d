"""Small valid binaries and MLIR text to mutate, from programs/."""

from collections.abc import Iterator
from pathlib import Path

import ttrt
from ttrt.formats.binaries.writing import encode_as_ours, to_record
from ttrt.formats.flatbuffers.schema import Record
from ttrt.formats.ttnn.tensor_records import tensor_ref_record
from ttrt.ir.program import Op

PROGRAMS = Path(__file__).parent.parent / "programs"
DUMPS = PROGRAMS.parent / "tests" / "data" / "dumps"


def seeds(largest: int = 30_000) -> list[bytes]:
    """The files of up to `largest` bytes, each kind of op in them alone, and one of calls."""
    files = [path for path in sorted(PROGRAMS.rglob("*.ttnn")) if path.stat().st_size <= largest]
    binaries = [ttrt.load(path) for path in files]
    alone = {name: root for binary in binaries for name, root in _single_ops(binary)}
    return [*(bytes(b.data) for b in binaries), *map(encode_as_ours, alone.values()), _calls()]


def text_seeds(largest: int = 30_000) -> list[bytes]:
    """The embedded modules of the files of up to `largest` bytes, and the tests' own dumps."""
    files = [path for path in sorted(PROGRAMS.rglob("*.ttnn")) if path.stat().st_size <= largest]
    modules = [source.encode() for path in files if (source := ttrt.load(path).source)]
    return [*modules, *(path.read_bytes() for path in sorted(DUMPS.glob("*.mlir")))]


def ttir_seeds() -> list[bytes]:
    """A small module for each rule that is more than a TTNN op of the same name."""
    return (DUMPS.parent / "ttir_ops.mlir").read_bytes().split(b"// -----\n")


def _single_ops(binary: ttrt.Binary) -> Iterator[tuple[str, Record]]:
    for program, record in zip(binary.programs, to_record(binary)["programs"], strict=True):
        for op, operation in zip(program.ops, record["operations"], strict=True):
            if op.results and not op.callees:
                only = _program_of(op, operation, program.mesh_shape)
                yield op.name, {"programs": [only]}


def _program_of(op: Op, operation: Record, mesh_shape: tuple[int, int]) -> Record:
    return {
        "name": "main",
        "mesh_shape": {"y": mesh_shape[0], "x": mesh_shape[1]},
        "inputs": [tensor_ref_record(ref, mesh_shape) for ref in dict.fromkeys(op.operands)],
        "outputs": [tensor_ref_record(ref, mesh_shape) for ref in op.results],
        "operations": [operation],
    }


def _calls() -> bytes:
    """Every way to call a program. The compiler's files that have them all are large."""
    main = ttrt.Builder((1, 2))
    negate, store = main.function("negate"), main.function("store")
    negate.output(negate.op("neg", negate.input((2, 3))))
    source, target = store.input((2, 3)), store.input((2, 3))
    store.add("copy", source, target)
    store.output(*store.call(negate, target))
    (cached,) = main.load_cached(negate, main.input((2, 3)))
    main.output(*main.trace(store, main.input((2, 3), place="host"), cached))
    main.deallocate(cached)
    return main.to_bytes()
