"""Print a digest of every op's results in each saved case: `python scripts/replay.py programs`.

Run it before and after a change that should leave results alone, and compare the two outputs.
"""

import argparse
from pathlib import Path

import torch
import xxhash

import ttrt


def digest(tensors: list[ttrt.Tensor]) -> str:
    shards = [
        shard.flatten().clone(memory_format=torch.contiguous_format)
        for tensor in tensors
        for shard in tensor.shards()
    ]
    return xxhash.xxh3_64_hexdigest(b"".join(s.view(torch.uint8).numpy().tobytes() for s in shards))


class Digests(ttrt.Hook):
    def after_op(self, event) -> None:
        if event.written:
            print(f"  {event.op.program} {event.op.index} {event.op.name} {digest(event.results)}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("arithmetic", nargs="*", default=["torch"], help="torch, chip or exact")
options = parser.parse_args()
for path in sorted(options.folder.rglob("*.ttnn")):
    binary = ttrt.load(path)
    inputs = ttrt.read_inputs(path.with_suffix(".inputs.safetensors"), binary)
    for arithmetic in options.arithmetic:
        print(path, arithmetic)
        with ttrt.open_mesh(binary.mesh_shape, arithmetic=arithmetic) as mesh:
            mesh.submit(binary, inputs, hooks=[Digests()])
            print(f"  outputs, with no hook {digest(mesh.submit(binary, inputs))}")
            print(f"  peaks {list(ttrt.profile_memory(mesh, binary).peak.values())}")
