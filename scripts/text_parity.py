"""Compare each saved case with its other forms: `python scripts/text_parity.py programs`.

A case runs from its binary, from its embedded module alone, and from the binary that ttrt writes
of it. All must give the same bits.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch

import ttrt
from ttrt.formats.binaries.writing import to_bytes
from ttrt.tensor.shards import same_bits


def outputs(binary: ttrt.Binary, inputs_file: Path) -> list[torch.Tensor]:
    inputs = ttrt.read_inputs(inputs_file, binary) if inputs_file.exists() else []
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        return [shard for output in mesh.submit(binary, inputs) for shard in output.shards()]


def main(folder: Path) -> bool:
    counts: Counter[tuple[str, bool]] = Counter()
    for path in sorted(folder.rglob("*.ttnn")):
        binary, inputs_file = ttrt.load(path), path.with_suffix(".inputs.safetensors")
        expected = outputs(binary, inputs_file)
        forms = {"text": binary.source.encode(), "written": to_bytes(replace(binary))}
        for form, data in forms.items():
            if data:  # The builder's binaries have no module.
                actual = outputs(ttrt.load(data), inputs_file)
                is_same = len(actual) == len(expected) and all(map(same_bits, actual, expected))
                counts[form, is_same] += 1
                if not is_same:
                    print(f"{path}: the {form} form differs")
    for form in ("text", "written"):
        print(f"{form}: {counts[form, True]} the same, {counts[form, False]} different")
    return all(is_same for _, is_same in counts)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1])))
