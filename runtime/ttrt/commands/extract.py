"""`ttrt extract`: cut ops out of a program as a saved case."""

from collections.abc import Sequence
from dataclasses import dataclass

from ttrt.cases.extraction import extract, extract_with_source
from ttrt.cases.writing import case_files, write_case
from ttrt.commands.console import Console
from ttrt.commands.overwrites import FilesRead, tensor_files
from ttrt.commands.session import load_with_notice
from ttrt.compare.controls import RepeatableRun
from ttrt.compare.interface import Interface, read_reference
from ttrt.compare.wording import place
from ttrt.errors import Error, located
from ttrt.executor.generate import deferred_inputs
from ttrt.executor.inputs import Inputs
from ttrt.executor.mesh import open_mesh
from ttrt.formats.binaries.checkout import load_schema
from ttrt.formats.tensors.reading import open_inputs
from ttrt.ir.program import Binary, Op


@dataclass(frozen=True)
class ExtractOptions:
    path: str
    ops: range
    output: str
    function: str | None = None
    program_index: int = 0
    inputs: Sequence[str] = ()
    seed: int = 0
    source: str | None = None
    stage: str | None = None
    schema: str | None = None
    allow_native_code: bool = False

    def files_read(self) -> FilesRead:
        tensors = (file for path in self.inputs for file in tensor_files(path))
        return FilesRead([self.path, *tensors, *filter(None, [self.source, self.schema])])


def extract_case(options: ExtractOptions, console: Console) -> None:
    read = options.files_read()
    for file in case_files(options.output):
        read.require_spared(file, "-o would replace")
    binary = load_with_notice(options.path, options.schema, console, options.stage)
    ops, index, trusted = _chosen(binary, options), options.program_index, options.allow_native_code
    program = binary.program(index)
    source = read_reference(options.source, program, None) if options.source else None
    inputs: Inputs
    if options.inputs:
        inputs = open_inputs(options.inputs, binary, index)
    else:
        console.warn("note: there is no --inputs, so the inputs are generated")
        inputs = deferred_inputs(binary, index, seed=options.seed, allow_native_code=trusted)
        inputs = (
            Interface(source, binary, program).with_equal_replicas(inputs) if source else inputs
        )
    run = RepeatableRun(
        binary, inputs, index, open_mesh(program.mesh_shape, allow_native_code=trusted)
    )
    schema = load_schema(options.schema) if options.schema else None
    found = extract_with_source(run, ops, source, schema) if source else extract(run, ops, schema)
    path = write_case(options.output, found.contents)
    span = f"{len(found.ops)} ops, up to " if len(found.ops) > 1 else ""
    console.say(f"wrote {path}: {span}{place(found.ops[-1])}")
    if source:
        excerpt = "" if isinstance(source, Binary) else f"; the source is {case_files(path)[-1]}"
        console.say(f"  it expects the source's outputs{excerpt}")


def _chosen(binary: Binary, options: ExtractOptions) -> Sequence[Op]:
    program = binary.program(options.function or options.program_index)
    with located(binary.name):
        if options.ops.stop > len(program.ops):
            raise Error(f"{program} has {len(program.ops)} ops, numbered from 0")
    return program.ops[options.ops.start : options.ops.stop]
