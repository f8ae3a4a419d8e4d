"""`ttrt build`: write a binary from MLIR text or from JSON."""

from pathlib import Path

from ttrt.commands.overwrites import require_no_overwrite
from ttrt.errors import Error, located
from ttrt.files import write_file
from ttrt.formats.binaries.checkout import load_schema
from ttrt.formats.binaries.json_form import from_json
from ttrt.formats.binaries.writing import to_bytes
from ttrt.formats.loader import is_json, load, read_flatbuffer
from ttrt.formats.mlir.stages import TTNN


def build(
    source: str, output: str | None = None, schema: str | None = None, stage: str | None = None
) -> Path:
    """Write `source` in our schema or in `schema`, and return the path of the binary."""
    target = Path(output) if output else Path(source).with_suffix(".ttnn")
    require_no_overwrite({"-o": output}, filter(None, [source, schema]))
    exact = load_schema(schema) if schema else None
    text = read_flatbuffer(source)
    binary = None if is_json(text) else load(source, stage=stage)
    with located(source):
        if binary and binary.stage != TTNN:
            raise Error(
                f"this is {binary.stage}; `ttrt run` takes it as it is, and only TTNN is built"
            )
        data = from_json(bytes(text), exact) if binary is None else to_bytes(binary, exact)
        load(data, schema)
    if not output and target.exists():  # It is likely the compiler's own binary.
        raise Error(f"{target} exists; name the file to write with -o, even if it is this one")
    write_file(target, data)
    return target
