"""The compiler's process: python -m ttrt.stablehlo.worker SCRATCH.

Loading the plugin unpacks 400 MB, so that is done once. Each job then runs in a fork, because the
plugin reads its system only once, and may abort. A line of input names a job's folder, and a line
of output gives its exit code. When the input closes, as it does however the parent dies, the
worker ends the job and removes SCRATCH.
"""

import json
import multiprocessing.connection
import os
import resource
import shutil
import signal
import sys
from pathlib import Path

import jax.extend
import numpy as np

from ttrt.stablehlo import jax_private


def compile_job(folder: Path) -> None:
    """From source.mlir, system.ttsys and request.json, to export/ and placements.json."""
    request = json.loads((folder / "request.json").read_text())
    os.environ.update(TMPDIR=str(folder), TT_COMPILE_ONLY_SYSTEM_DESC=str(folder / "system.ttsys"))
    os.chdir(folder)  # The optimizer leaves files in the working directory.
    backend = jax.extend.backend.get_backend("tt")
    devices = backend.devices()[: request["devices"]]
    options = jax.extend.backend.get_compile_options(
        num_replicas=1,
        num_partitions=len(devices),
        device_assignment=np.array([[device.id for device in devices]]),
        env_options_overrides=request["options"] | {"export_path": str(folder / "export")},
    )
    options.executable_build_options.use_shardy_partitioner = True
    text = (folder / "source.mlir").read_text(encoding="utf-8")
    executable = jax_private.compile_on(backend, devices, text, options)
    sides = executable.get_parameter_shardings(), executable.get_output_shardings()
    found = [[jax_private.blocks_of(sharding) for sharding in side or ()] for side in sides]
    (folder / "placements.json").write_text(json.dumps(found))


def serve(scratch: Path) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the compiler prints is for the log.
    if not jax_private.load_plugin("tt"):
        sys.exit(1)
    print("ready", file=replies, flush=True)
    for name in sys.stdin:
        job = multiprocessing.get_context("fork").Process(
            target=compile_job, args=[scratch / name.strip()]
        )
        job.start()
        try:
            if job.sentinel not in multiprocessing.connection.wait([job.sentinel, 0]):
                return
            job.join()
        finally:
            job.kill()
            job.join()
        print(job.exitcode, file=replies, flush=True)


def main(scratch: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    scratch.mkdir(mode=0o700)
    try:
        os.environ["TMPDIR"] = str(scratch)  # The plugin keeps files there under fixed names.
        # The optimizer builds firmware, 60 MB that no other worker can use, as its paths differ.
        os.environ.setdefault("TT_METAL_CACHE", str(scratch))
        serve(scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
