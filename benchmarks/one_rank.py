"""One rank of the `ranks` benchmark, on one thread. Usage: torchrun one_rank.py BINARY INPUTS"""

import hashlib
import json
import resource
import sys
from functools import partial

import torch

import ttrt
from benchmarks.measuring import interleaved, timed
from ttrt.formats.tensors.reading import open_inputs

torch.set_num_threads(1)
torch.distributed.init_process_group("gloo")
binary = ttrt.load(sys.argv[1])
inputs = open_inputs(sys.argv[2], binary)  # As `ttrt run` does, so that only its shards are read.
with ttrt.open_mesh(binary.mesh_shape, distributed=True) as mesh:
    (seconds,) = interleaved(3, timed(partial(mesh.submit, binary, inputs)))
    digest = hashlib.sha256(mesh.submit(binary, inputs)[0].to_bytes()).hexdigest()
report = {
    "seconds": seconds,
    "peak": [resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024],
    "digest": digest,
}
everyone = [None] * torch.distributed.get_world_size()
torch.distributed.all_gather_object(everyone, report)
if torch.distributed.get_rank() == 0:
    print(json.dumps(everyone))
torch.distributed.destroy_process_group()
