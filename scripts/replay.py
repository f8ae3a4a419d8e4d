"""Print a digest of every op's results in each saved case: `python scripts/replay.py programs`.

Run it before and after a change that should leave results alone, and compare the two outputs.
"""

import sys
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


for path in sorted(Path(sys.argv[1]).rglob("*.ttnn")):
    binary = ttrt.load(path)
    inputs = ttrt.read_inputs(path.with_suffix(".inputs.safetensors"), binary)
    print(path)
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        mesh.submit(binary, inputs, hooks=[Digests()])
        print(f"  outputs, with no hook {digest(mesh.submit(binary, inputs))}")
        print(f"  {ttrt.profile_memory(mesh, binary).summary()}")
